// The application state. Code that mutates it calls updateState(), and every subscriber re-renders.

export const DEFAULT_OPTIONS = { layout: "joint", fill: "auto", strength: "1", protectSubject: false };

/** Return a size. `target` is {aspect} or {width, height}; `isChecked` includes it in "Download all". */
export const createSize = (id, name, target, overrides = {}) => ({
  id, name, target, isChecked: true, isCustom: false, isRound: false, zoom: "none", usesSafeArea: false, ...overrides,
});

const presets = [
  createSize("square", "Square", { aspect: "1:1" }),
  createSize("portrait", "Portrait", { aspect: "4:5" }),
  createSize("story", "Story", { aspect: "9:16" }),
  createSize("wide", "Wide", { aspect: "16:9" }),
  createSize("banner", "Banner", { aspect: "3:1" }),
  createSize("avatar", "Avatar", { width: 256, height: 256 }, { isChecked: false, isRound: true, zoom: "head" }),
];

export const state = {
  server: null, // the response of /health
  photos: [],
  photo: null,
  sizes: presets,
  size: presets[0],
  batchOptions: DEFAULT_OPTIONS, // the initial options of a new photo
  format: "",
  tool: matchMedia("(pointer: coarse)").matches ? null : "focus", // without a tool, touch scrolls
  showsDetections: false,
  showsAttention: false,
  showsCrop: true,
  isDragging: false, // a handle or a brush
  downloadStatus: null, // progress text, while a download is running
};

const subscribers = [];

export const subscribe = (subscriber) => subscribers.push(subscriber);

export function updateState(updates = {}) {
  Object.assign(state, updates);
  for (const subscriber of subscribers) subscriber();
}

let activeWorkerCount = 0;

/** After each update, await `runJob(job)` until `findJob()` returns none. Stale jobs never queue up. */
export function startWorker(findJob, runJob) {
  let isRunning = false;
  subscribe(async () => {
    let job = !isRunning && findJob();
    if (!job) return;
    isRunning = true;
    document.body.dataset.activeWorkers = ++activeWorkerCount;
    try {
      do await runJob(job);
      while ((job = findJob()));
    } finally {
      isRunning = false;
      document.body.dataset.activeWorkers = --activeWorkerCount;
    }
  });
}

export const createId = () => crypto.getRandomValues(new Uint32Array(3)).join("-");
