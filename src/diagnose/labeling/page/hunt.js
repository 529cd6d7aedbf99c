// The dialog in which a reader starts or ends the hunt for a rare class, and sees what it has found.
import { ask } from "./api.js";
import { $, element } from "./dom.js";
import { state } from "./state.js";

let hunted = ""; // the class of the running hunt

$("hunt-class").onchange = drawButtons;
$("hunt-start").onclick = () => change($("hunt-class").value, "The batches from the next one on will look for it.");
$("hunt-end").onclick = () => change("", "The hunt has ended, and the next batch will be an ordinary one.");

export async function showHunt() {
  const hunt = await ask("hunt");
  $("hunt-class").replaceChildren(...state.queue.classes.map((name) => element("option", { value: name }, name)));
  draw(hunt, hunt.target ? "" : "No hunt is running.");
  $("hunt").showModal();
}

async function change(target, outcome) {
  try {
    draw(await ask("hunt", { reader: state.queue.reader, target }), outcome);
  } catch (error) {
    $("hunt-text").textContent = error.message;
  }
}

function draw({ target, tally }, outcome) {
  hunted = target;
  if (target) $("hunt-class").value = target;
  $("hunt-text").textContent = `${tally} ${outcome}`.trim();
  drawButtons();
}

function drawButtons() {
  $("hunt-start").disabled = $("hunt-class").value === hunted;
  $("hunt-end").disabled = !hunted;
}
