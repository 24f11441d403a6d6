// Gathers the query, and shows the results that the server renders.
const form = document.querySelector("#query");
const results = document.querySelector("#results");
const preview = document.querySelector("#photo img");
const chooser = document.querySelector("#photo input");
const remove = document.querySelector("#no-photo");
const canvas = document.querySelector("canvas");
const joins = "joins" in form.dataset; // whether a photo and a text make one query
let photo = null; // a file, or the address of a result
let drawn = false;
let latest = 0;

function setPhoto(next) {
  URL.revokeObjectURL(preview.src);
  photo = next;
  chooser.value = "";
  preview.hidden = remove.hidden = !next;
  if (next) preview.src = next instanceof Blob ? URL.createObjectURL(next) : next;
}

function searchFrom(next) {
  if (!next) return;
  setPhoto(next);
  clearSketch();
  if (!joins) form.text.value = "";
  search();
}

function clearSketch() {
  canvas?.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
  drawn = false;
}

async function search() {
  const mine = ++latest;
  const data = new FormData(form);
  const written = form.text.value.trim();
  if (drawn || (written && !joins)) setPhoto(null);
  if (photo) data.set(photo instanceof Blob ? "image" : "shown", photo);
  if (drawn) data.set("sketch", await new Promise((done) => canvas.toBlob(done)));
  const alert = document.createElement("p");
  alert.role = "alert";
  let page = "";
  results.ariaBusy = "true";
  try {
    if (written || photo || drawn) {
      const response = await fetch("/results", { method: "POST", body: data });
      if (response.ok) page = await response.text();
      else alert.textContent = (await response.json()).error ?? response.statusText;
    }
  } catch {
    alert.textContent = "The server did not answer.";
  }
  if (mine !== latest) return;
  results.innerHTML = page; // the server's templates escape every text
  if (alert.textContent) results.append(alert);
  results.ariaBusy = "false";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
for (const select of form.querySelectorAll("select")) select.addEventListener("change", search);
chooser.addEventListener("change", () => searchFrom(chooser.files[0]));
document.addEventListener("paste", (event) => searchFrom(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  searchFrom(event.dataTransfer.files[0]);
});
remove.addEventListener("click", () => {
  setPhoto(null);
  search();
});
results.addEventListener("click", (event) => {
  const picture = event.target.closest("button")?.querySelector("img");
  if (!picture) return;
  searchFrom(picture.getAttribute("src"));
  scrollTo(0, 0);
});

if (canvas) {
  const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 5, lineCap: "round", lineJoin: "round" });
  const lineTo = (event) => {
    const scale = canvas.width / canvas.clientWidth;
    pen.lineTo(event.offsetX * scale, event.offsetY * scale);
    pen.stroke();
  };
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pen.beginPath();
    lineTo(event);
    lineTo(event); // a tap leaves a dot
    drawn = true;
  });
  canvas.addEventListener("pointermove", (event) => canvas.hasPointerCapture(event.pointerId) && lineTo(event));
  canvas.addEventListener("pointerup", search);
  document.querySelector("#no-sketch").addEventListener("click", () => {
    clearSketch();
    search();
  });
}
