// The report's table, filters and graph. Labels are the user's text, so they are only ever set as textContent.
"use strict";

const PAGE_ROWS = 50, GRAPH_ITEMS = 30, NODE_HEIGHT = 26;
const byId = (id) => document.getElementById(id);
const { rows: rowCount, columns } = JSON.parse(byId("data").textContent);
const lists = columns.filter((column) => column.offsets);

// Each column numbers its own labels. These become the numbers of `items`, which all columns share.
const items = [], itemNumbers = new Map();
for (const column of lists) {
  column.items = column.words.map((word, code) => {
    if (!itemNumbers.has(word)) itemNumbers.set(word, items.push(column.texts[code]) - 1);
    return itemNumbers.get(word);
  });
}
const searchable = items.map((text) => text.toLowerCase());

const required = new Set();
let sorting = null; // The column and the direction, or null for the order of the file.
let order = Array.from({ length: rowCount }, (_, row) => row);
let chosen = order;
let firstShown = 0;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const counted = (number) => number.toLocaleString("en-US");
const heading = (column) => column.name.replace("p_value", "p-value").replaceAll("_", " ");
const codesOf = (column, row) => column.codes.slice(column.offsets[row], column.offsets[row + 1]);
const itemsOf = (row) => lists.flatMap((column) => codesOf(column, row).map((code) => column.items[code]));

// Choosing rows

function holdsAny(flags) {
  return (row) => lists.some((column) => {
    for (let entry = column.offsets[row]; entry < column.offsets[row + 1]; entry++) {
      if (flags[column.items[column.codes[entry]]]) return true;
    }
    return false;
  });
}

function rowTests() {
  const terms = byId("search").value.normalize().toLowerCase().split(/\s+/).filter(Boolean);
  const tests = terms.map((term) => holdsAny(searchable.map((text) => text.includes(term))));
  for (const item of required) tests.push(holdsAny(items.map((_, other) => other === item)));
  for (const { values, codes, least, most, choice } of columns) {
    const low = least?.valueAsNumber, high = most?.valueAsNumber, code = choice?.selectedIndex - 1;
    if (Number.isFinite(low)) tests.push((row) => values[row] >= low);
    if (Number.isFinite(high)) tests.push((row) => values[row] <= high);
    if (code >= 0) tests.push((row) => codes[row] === code);
  }
  return tests;
}

function choose() {
  chosen = rowTests().reduce((rows, test) => rows.filter(test), order);
  firstShown = 0;
  draw();
}

// Items are sorted by how many they are, and words by the alphabet.
function sortKeys({ values, offsets, codes, texts }) {
  if (values) return values;
  if (offsets) return offsets.slice(1).map((end, row) => end - offsets[row]);
  const sorted = [...texts].sort(new Intl.Collator("en", { numeric: true }).compare);
  const ranks = texts.map((text) => sorted.indexOf(text));
  return codes.map((code) => ranks[code]);
}

function sortBy(column) {
  const lowestFirst = column && (column.name.endsWith("p_value") || !(column.values || column.offsets));
  const sign = sorting?.column === column ? -sorting.sign : lowestFirst ? 1 : -1;
  sorting = column ? { column, sign } : null;
  const keys = column && sortKeys(column);
  order = [...order].sort((one, other) => (keys && sign * (keys[one] - keys[other])) || one - other);
  for (const own of columns) own.header.ariaSort = own !== column ? null : sign > 0 ? "ascending" : "descending";
  choose();
}

// The button that was pressed is drawn anew, so the focus moves to the one that stands for the same item.
function toggle(item, place) {
  if (!required.delete(item)) required.add(item);
  choose();
  (place.querySelector(`[data-item="${item}"]`) ?? byId("search")).focus({ preventScroll: true });
}

// Drawing

function itemButton(item, place) {
  const button = make("button", { type: "button", className: "item", textContent: items[item] });
  button.dataset.item = item;
  button.ariaPressed = required.has(item);
  button.onclick = () => toggle(item, place);
  return button;
}

// A column has the same decimals in all its rows. Values that those would hide get an exponent.
function formatter({ name, values, whole }) {
  const isWhole = whole || (/support|verified_(low|high)/.test(name) && values.every(Number.isInteger));
  const digits = isWhole ? 0 : /support|verified_(low|high)/.test(name) ? 1 : /lift/.test(name) ? 2 : 4;
  const plain = new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return (value) => (value && Math.abs(value) < 10 ** -digits ? value.toExponential(1) : plain.format(value));
}

function cell(column, row) {
  if (column.values) {
    const value = column.values[row];
    return make("td", { className: "number", textContent: column.format(value), title: value });
  }
  if (!column.offsets) return make("td", {}, make("bdi", { textContent: column.texts[column.codes[row]] }));
  const place = document.querySelector("tbody");
  return make("td", { className: "items" }, ...codesOf(column, row).map((code) => itemButton(column.items[code], place)));
}

function draw() {
  const shown = chosen.slice(firstShown, firstShown + PAGE_ROWS), end = firstShown + shown.length;
  const lines = shown.map((row) => make("tr", {}, ...columns.map((column) => cell(column, row))));
  document.querySelector("tbody").replaceChildren(...lines);
  const among = chosen.length < rowCount ? `, chosen from ${counted(rowCount)}` : "";
  byId("status").textContent = shown.length
    ? `Rows ${counted(firstShown + 1)} to ${counted(end)} of ${counted(chosen.length)}${among}`
    : rowCount ? "No row matches." : "There are no rows.";
  byId("previous").parentNode.hidden = chosen.length <= PAGE_ROWS;
  byId("previous").ariaDisabled = firstShown === 0;
  byId("next").ariaDisabled = end === chosen.length;
  const pressed = [...required].map((item) => itemButton(item, byId("required")));
  byId("required").replaceChildren(...(pressed.length ? ["Only rows with", ...pressed, "(click to undo)"] : []));
  drawGraph(shown.map(itemsOf).filter((itemset) => itemset.length > 1));
}

// Each next item is the one with the most links to those just placed, which keeps the arcs short.
function arrange(drawn, links) {
  const placed = [], waiting = [...drawn];
  const pull = (item) => placed.reduce((sum, other, at) => sum + links(item, other) / (placed.length - at), 0);
  while (waiting.length) {
    const pulls = waiting.map(pull);
    placed.push(...waiting.splice(pulls.indexOf(Math.max(...pulls)), 1));
  }
  return placed;
}

function drawGraph(itemsets) {
  const all = [...new Set(itemsets.flat())], sets = itemsets.map((itemset) => new Set(itemset));
  const links = (one, other) => sets.filter((set) => set.has(one) && set.has(other)).length;
  const placed = arrange(all.slice(0, GRAPH_ITEMS), links), arcs = [];
  placed.forEach((one, from) => placed.slice(0, from).forEach((other, to) => {
    const shared = links(one, other), height = (from - to) * NODE_HEIGHT / 2;
    if (!shared) return;
    const path = document.createElementNS(byId("arcs").namespaceURI, "path");
    const width = 12 + 86 * (from - to) / placed.length;
    path.setAttribute("d", `M0 ${(to + 0.5) * NODE_HEIGHT} a${width} ${height} 0 0 1 0 ${2 * height}`);
    path.setAttribute("stroke-width", Math.min(0.3 + 1.4 * Math.sqrt(shared), 7));
    arcs.push(Object.assign(path, { ends: [one, other] }));
  }));
  const highlight = (item) => () => {
    for (const arc of arcs) arc.classList.toggle("faded", item !== null && !arc.ends.includes(item));
  };
  byId("nodes").replaceChildren(...placed.map((item) => Object.assign(itemButton(item, byId("nodes")), {
    title: items[item],
    onmouseenter: highlight(item), onfocus: highlight(item), onmouseleave: highlight(null), onblur: highlight(null),
  })));
  byId("arcs").replaceChildren(...arcs);
  byId("arcs").setAttribute("viewBox", `0 0 100 ${placed.length * NODE_HEIGHT}`);
  byId("arcs").setAttribute("height", placed.length * NODE_HEIGHT);
  byId("arcs").setAttribute("preserveAspectRatio", "none");
  byId("undrawn").textContent = !all.length ? "No row on this page has two items."
    : all.length > placed.length ? `These are the first ${placed.length} of the page's ${counted(all.length)} items.` : "";
}

// Saving. The cells are those of dpfci's own CSV files, whose labels no spreadsheet takes for formulas.

function csvCell(column, row) {
  if (column.values) return column.values[row];
  const codes = column.offsets ? codesOf(column, row) : [column.codes[row]];
  const text = codes.map((code) => column.words[code]).join(" ");
  if (column.brackets) return `[${text}]`;
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  const header = columns.map((column) => column.name).join(",");
  const lines = chosen.map((row) => columns.map((column) => csvCell(column, row)).join(","));
  const file = new Blob(["\ufeff", [header, ...lines].join("\n"), "\n"], { type: "text/csv" });
  make("a", { href: URL.createObjectURL(file), download: "chosen-rows.csv" }).click();
}

// Setting up

for (const column of columns) {
  const name = heading(column), button = make("button", { type: "button", textContent: name });
  button.title = [...document.querySelectorAll("dt")].find((term) => term.textContent === name).nextSibling.textContent;
  button.onclick = () => sortBy(column);
  column.header = make("th", { scope: "col", className: column.values ? "number" : "" }, button);
  if (column.offsets) continue;
  const fields = make("fieldset", {}, make("legend", { textContent: name }));
  if (column.values) {
    column.format = formatter(column);
    [column.least, column.most] = ["at least", "at most"].map((words) =>
      make("input", { type: "number", step: "any", placeholder: words, ariaLabel: `${name} ${words}` }));
    fields.append(column.least, column.most);
  } else {
    column.choice = make("select", { ariaLabel: name }, ...["(any)", ...column.texts].map((text) => new Option(text)));
    fields.append(column.choice);
  }
  byId("limits").append(fields);
}
document.querySelector("thead").append(make("tr", {}, ...columns.map((column) => column.header)));

function turnPage(step) {
  if (firstShown + step < 0 || firstShown + step >= chosen.length) return;
  firstShown += step;
  draw();
  byId("results").scrollIntoView();
}

byId("controls").oninput = choose;
byId("previous").onclick = () => turnPage(-PAGE_ROWS);
byId("next").onclick = () => turnPage(PAGE_ROWS);
byId("save").onclick = save;
byId("reset").onclick = () => {
  required.clear();
  for (const input of byId("controls").querySelectorAll("input")) input.value = "";
  for (const choice of byId("controls").querySelectorAll("select")) choice.selectedIndex = 0;
  sorting = null;
  sortBy(null);
};
choose();
