// Each link along the path names its own key.
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea, pre")) return;
  const key = event.key.length === 1 ? event.key.toUpperCase() : `${event.shiftKey ? "Shift+" : ""}${event.key}`;
  const link = [...document.querySelectorAll("#walk a")].find((each) => each.ariaKeyShortcuts === key);
  if (!link) return;
  event.preventDefault();
  link.click();
});
