// A live region is not replaced under a pressed pointer, a selection or the keyboard's focus.
// It still carries the old revision, so the next poll fetches it again.
let pointerIsDown = false;
addEventListener("pointerdown", () => (pointerIsDown = true));
addEventListener("pointerup", () => (pointerIsDown = false));
addEventListener("pointercancel", () => (pointerIsDown = false));
addEventListener("htmx:beforeSwap", ({ detail }) => {
  const selection = getSelection();
  const selected = !selection.isCollapsed && detail.target.contains(selection.anchorNode);
  const focused = detail.target.querySelector(":focus-visible:not([hx-preserve])");
  const held = detail.target.id === "live" && updatesArePaused();
  if (held && detail.xhr.status === 200) {
    changedWhilePaused = true;
    document.getElementById("hold-updates").textContent = "Resume updates (the run has changed)";
  }
  if (pointerIsDown || selected || focused || held) detail.shouldSwap = false;
});

// A paused page polls only until it can say that the run has changed.
var changedWhilePaused = false;
function updatesArePaused() {
  return document.getElementById("hold-updates")?.ariaPressed === "true";
}
addEventListener("click", ({ target }) => {
  if (target.id !== "hold-updates") return;
  changedWhilePaused = false;
  target.ariaPressed = String(!updatesArePaused());
  target.textContent = updatesArePaused() ? "Resume updates" : "Pause updates";
});

// A double click submits once.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || event.defaultPrevented) return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => document.querySelectorAll("form").forEach((form) => (form.ariaBusy = null)));

// Unfold's handler for file inputs throws on any but its own widget. Listen for "input" on ours instead.
addEventListener("change", (event) => event.target.matches(".sk-page [type=file]") && event.stopPropagation(), true);

// A box that scrolls takes the focus, so that a keyboard can scroll it. Only its layout says whether it does.
function offerScrollingBoxes() {
  const boxes = [...document.querySelectorAll(":is(.sk-card, .sk-card > .sk-stack):not([tabindex])")];
  for (const box of boxes.filter((box) => box.scrollWidth > box.clientWidth)) box.tabIndex = 0;
}
for (const name of ["load", "resize", "toggle", "htmx:afterSettle"]) addEventListener(name, offerScrollingBoxes, true);
