// Entry point. Each module subscribes to the state; previews come first, so that their requests
// are sent before the DOM is updated.
import "./previews.js";
import "./photo-list.js";
import "./source-view.js";
import "./tools.js";
import "./output-view.js";
import "./size-list.js";
import "./size-form.js";
import "./options-form.js";
import "./review.js";
import "./downloads.js";
import "./header.js";
import { fetchServerInfo } from "./api.js";
import { addExample } from "./photos.js";
import { showMessage } from "./messages.js";
import { state, updateState } from "./state.js";
import { restoreSession } from "./storage.js";

try {
  const [server] = await Promise.all([fetchServerInfo(), restoreSession()]);
  updateState({ server });
  if (!state.photos.length) await addExample();
  document.body.classList.remove("starting");
} catch (error) {
  const action = { label: "Retry", run: () => location.reload() };
  showMessage("start", { title: "The editor could not start", detail: error.message, action });
}
