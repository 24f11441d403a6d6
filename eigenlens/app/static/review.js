// Keys stand for the page's buttons and links.
const text = document.querySelector("textarea");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  const key = event.key.toLowerCase();
  if (event.target === text) {
    if (key === "escape") {
      text.value = text.defaultValue;
      text.blur();
    } else if (key === "enter" && !event.shiftKey) {
      event.preventDefault();
      document.querySelector("#save").click();
    }
  } else if (key === "e" && text) {
    event.preventDefault();
    text.focus();
    text.select();
  } else {
    document.querySelector(`[data-key="${CSS.escape(key)}"]`)?.click();
  }
});
