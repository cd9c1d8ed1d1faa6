// The status line and the review count.

import { $, formatCount, setProperties, setText } from "./dom.js";
import { isExample, isOpen } from "./photos.js";
import { countPendingReviews, countStalePreviews } from "./review.js";
import { getCheckedSizes } from "./sizes.js";
import { state, subscribe } from "./state.js";

function formatStatus(reviewCount) {
  const { photos, downloadStatus } = state;
  const unopenedCount = photos.filter((photo) => !isOpen(photo)).length;
  if (unopenedCount) return `Opening ${formatCount(unopenedCount, "photo")}…${downloadStatus ? " The download follows." : ""}`;
  if (downloadStatus) return downloadStatus;
  if (!photos.length) return "";
  if (photos.every(isExample)) return "Try this example, or add your own photos";
  const batch = `${formatCount(photos.length, "photo")} in ${formatCount(getCheckedSizes().length, "size")}`;
  if (countStalePreviews()) return `${batch} · checking…`;
  return reviewCount ? batch : `${batch} · 0 to review`;
}

subscribe(() => {
  if (state.isDragging || !state.server) return;
  const reviewCount = countPendingReviews();
  setText($("#status"), formatStatus(reviewCount));
  setProperties($("#review"), { hidden: !reviewCount || Boolean(state.downloadStatus), textContent: `Review ${reviewCount}` });
});
