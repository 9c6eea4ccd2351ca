// Sorting tables, and saving files.
"use strict";

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const value = (row) => parseFloat(text(row).replace("−", "-").replaceAll(",", ""));
  const compare = heading.classList.contains("number")
    ? (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b)) || 0
    : (a, b) => sign * text(a).localeCompare(text(b));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...body.rows].sort(compare));
}

async function save({ name, file }) {
  const packed = Uint8Array.from(atob(file), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const href = URL.createObjectURL(await new Response(stream).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortBy(heading);
for (const button of document.querySelectorAll(".save")) button.onclick = () => save(button.dataset);
