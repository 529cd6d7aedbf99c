// The dialog in which a reader narrows the pool by columns: for the next batches, the search and the map.
import { ask } from "./api.js";
import { $, counted, element, withCode } from "./dom.js";
import { state } from "./state.js";
import { words } from "./words.js";

const SIGNS = { "=": "is", "!=": "is not", ">=": "is at least", "<=": "is at most", "~": "contains", "~+": "contains, not denied", "!~": "does not contain" };
// By the kind of column: its signs, and what to type.
const KINDS = {
  choice: { signs: ["=", "!=", "~"], example: "A value, or several as A|B" },
  number: { signs: ["=", "!=", ">=", "<="], example: "A number, or a range as 40..60" },
  date: { signs: ["=", "!=", ">=", "<="], example: "2024-03-31, 2024, or 2022..2024-06" },
  text: { signs: ["~", "~+", "!~", "=", "!="], example: "A word or a phrase" },
};
const TYPING_MS = 300;

let applied = { conditions: [], spread: null };
let columns = new Map(); // by name
let drawnFor = ""; // the round and the view for which the filter was last fetched
let counting = 0; // the number of the latest count that was asked for
let onChange = () => {};

const say = (text, isFault = false) => {
  $("filter-text").replaceChildren(...withCode(text));
  $("filter-text").className = isFault ? "fault" : "";
};
const option = (value, text = value) => element("option", { value }, text);

for (const button of document.querySelectorAll(".show-filter")) button.onclick = openFilter;
$("filter-add").onclick = () => addRow().firstChild.focus();
$("filter-clear").onclick = () => apply({ conditions: [], spread: null });
$("filter-form").oninput = countSoon;
$("filter-form").onsubmit = (event) => {
  event.preventDefault();
  apply(chosen());
};

export function whenFilterChanges(action) {
  onChange = action;
}

// Another reader may have changed it, so it is fetched again with each round and each view.
export function drawFilter() {
  const now = `${state.queue.round} ${state.view}`;
  if (now === drawnFor) return;
  drawnFor = now;
  ask("filter").then(drawButtons, () => (drawnFor = ""));
}

function drawButtons(filter) {
  applied = filter;
  const parts = filter.conditions.map(({ column, sign, value }) => `${column} ${SIGNS[sign]} ${value}`);
  if (filter.spread) parts.push(`spread over ${filter.spread}`);
  for (const button of document.querySelectorAll(".show-filter")) {
    button.textContent = parts.length ? `Filter: ${counted(parts.length, "rule")}` : "Filter the pool";
    button.title = parts.join("\n");
    button.classList.toggle("set", parts.length > 0);
  }
}

async function openFilter() {
  $("filter-form").hidden = true;
  say("Reading the columns…");
  $("filter").showModal();
  try {
    const [offered, filter] = await Promise.all([ask("columns"), ask("filter")]);
    drawButtons(filter);
    drawForm(offered);
  } catch (error) {
    say(error.message, true);
  }
}

function drawForm({ columns: offered, is_blind: isBlind }) {
  columns = new Map(offered.map((column) => [column.name, column]));
  const hasAny = columns.size > 0;
  $("filter-blind").hidden = !isBlind;
  $("filter-form").hidden = !hasAny && !applied.conditions.length && !applied.spread;
  $("filter-add").disabled = !hasAny;
  $("filter-rows").replaceChildren();
  applied.conditions.filter(({ column }) => columns.has(column)).forEach((condition) => addRow(condition));
  $("filter-spread").replaceChildren(option("", "No column"), ...[...columns.keys()].map((name) => option(name)));
  $("filter-spread").value = columns.has(applied.spread) ? applied.spread : "";
  if (!hasAny) return say("There is no column to filter by. `diagnose columns PROJECT TABLE` adds those of a table.");
  if (!$("filter-rows").children.length) addRow().firstChild.focus();
  count();
}

function addRow(condition) {
  const column = element("select", { ariaLabel: "Column" }, ...[...columns.keys()].map((name) => option(name)));
  const sign = element("select", { ariaLabel: "Comparison" });
  const value = element("input", { ariaLabel: "Value", autocomplete: "off", maxLength: 500 });
  const known = element("datalist", { id: `values-${crypto.getRandomValues(new Uint32Array(1))}` });
  const remove = element("button", { type: "button", ariaLabel: "Remove this condition" }, "✕");
  const row = element("div", {}, column, sign, value, remove, known);
  value.setAttribute("list", known.id);
  column.oninput = () => {
    const { kind, values } = columns.get(column.value);
    sign.replaceChildren(...KINDS[kind].signs.map((each) => option(each, SIGNS[each])));
    known.replaceChildren(...values.map((each) => option(each, "")));
    Object.assign(value, { value: "", placeholder: KINDS[kind].example });
  };
  remove.onclick = () => {
    row.remove();
    count();
  };
  if (condition) column.value = condition.column;
  column.oninput();
  if (condition) [sign.value, value.value] = [condition.sign, condition.value];
  $("filter-rows").append(row);
  return row;
}

// A row without a value says nothing yet.
function chosen() {
  const rows = [...$("filter-rows").children].map(({ children: [column, sign, value] }) => (
    { column: column.value, sign: sign.value, value: value.value.trim() }
  ));
  return { conditions: rows.filter(({ value }) => value), spread: $("filter-spread").value || null };
}

function countSoon() {
  const mine = (counting += 1);
  setTimeout(() => mine === counting && count(), TYPING_MS);
}

async function count() {
  const mine = (counting += 1);
  try {
    const { meeting, pool } = await ask("filter/count", chosen());
    if (mine === counting) say(`That leaves ${meeting.toLocaleString("en")} of ${counted(pool, `unlabelled ${words.item}`, `unlabelled ${words.items}`)}.`);
  } catch (error) {
    if (mine === counting) say(error.message, true);
  }
}

async function apply(filter) {
  counting += 1;
  try {
    drawButtons(await ask("filter", filter));
  } catch (error) {
    return say(error.message, true);
  }
  $("filter").close();
  onChange();
}
