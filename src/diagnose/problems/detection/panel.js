// The reader draws a box around each thing, or corrects the model's boxes.
import { askToUndo } from "./answering.js";
import { $, counted, element, showNotice } from "./dom.js";
import { dropUnsaved, keepUnsaved } from "./drawing/unsaved.js";
import { isSecondTap } from "./keys.js";
import { give, Panel, stage, state, steps } from "./panels/base.js";
import { classKeys } from "./panels/classes.js";
import { BoxDrawing } from "./scripts/drawing.js";
import { areSame } from "./scripts/geometry.js";
import { BoxLayer, colourOf } from "./scripts/layer.js";
import { drawingOf, fetchAhead, loadStart } from "./scripts/loading.js";
import { BoxTool } from "./scripts/tool.js";

const FREE_KEYS = /^[0-9qwya]$/; // for classes
const HELP = "Drag to draw a box. Click one to select it, and again for one below it. " +
  "Drag the selected box or its edges. A right click deletes.";

const countedBoxes = ({ length }) => counted(length, "box", "boxes");

export default class BoxPanel extends Panel {
  answerName = "set of boxes";
  inputName = "boxes";
  takesKeyParts = false; // a box says where the answer is
  #drawing = new BoxDrawing();
  #layer = new BoxLayer(this.#drawing);
  #tool = new BoxTool(this.#drawing, this.#layer);
  history = this.#drawing.history;
  #caption = element("span", { id: "overlay-text" });
  #start = null; // what `loadStart` gave for the image
  #warnedOf = null; // the boxes that were on screen when "Nothing here" was refused

  constructor() {
    super();
    $("stage").append(this.#caption);
    stage.panes.use(this.#tool);
    this.#drawing.onChange = () => (this.#layer.draw(), this.#tool.hoverAgain(), steps.draw());
    this.history.onChange(() => (this.#keep(), steps.draw()));
  }

  controls() {
    const drawing = this.#drawing;
    const { classes, no_finding } = state.queue;
    if (!classes.includes(drawing.className)) drawing.className = classes[0];
    const keys = classKeys(classes).map((key) => (FREE_KEYS.test(key) ? key : null));
    const remove = this.#editing(() => this.#remove());
    Object.assign(this.keys, {
      delete: remove,
      backspace: () => (drawing.selected ? remove() : askToUndo()), // it is a Mac's Delete
      escape: () => (this.#tool.cancel(), drawing.select(null)),
      ".": this.#editing(() => drawing.selectNext(1)),
      ",": this.#editing(() => drawing.selectNext(-1)),
    });
    const tools = [
      this.button("d", "Delete", remove, { id: "delete-box" }),
      this.button(null, "Delete all", this.#editing(() => drawing.removeAll()), { id: "delete-all" }),
      this.button("t", "Hide or show", this.#editing(() => drawing.toggleHidden()), { id: "hide-boxes" }),
      this.redoButton(),
      this.button(null, "Discard changes", this.#editing(() => drawing.take(drawing.source)), { id: "discard" }),
    ];
    return [
      element("div", { id: "classes" }, ...classes.map((name, index) => this.#classButton(name, keys[index]))),
      element("div", { className: "tools" }, ...tools),
      this.confirmButton(),
      this.button("e", "Nothing here", (event) => this.#sayNothing(event), { id: "nothing", value: no_finding }),
      element("p", { className: "help" }, HELP),
    ];
  }

  draw() {
    const { boxes, source, selected, className, isOpen, isEdited, isHidden } = this.#drawing;
    for (const button of $("classes").children) {
      button.ariaPressed = button.value === (selected?.name ?? className);
      const ofClass = boxes.filter(({ name }) => name === button.value);
      button.lastChild.textContent = isOpen && state.view === "image" ? ofClass.length : "";
    }
    $("delete-box").disabled ||= !selected;
    $("delete-all").disabled ||= !boxes.length;
    $("discard").disabled ||= !isEdited;
    $("redo").disabled ||= !this.history.canRedo;
    $("hide-boxes").ariaPressed = isHidden;
    $("nothing").ariaPressed = this.answer?.label === state.queue.no_finding;
    $("confirm").lastChild.textContent = this.#confirmText;
    $("confirm").disabled ||= !isOpen || !this.#hasAnswer;
    const status = [isEdited ? "not saved" : source?.title, countedBoxes(boxes), isHidden && "hidden"];
    this.#caption.textContent = isOpen ? status.filter(Boolean).join(" · ") : "";
  }

  beforeImage() {
    stage.panes.strokes.finish();
    this.#drawing.close();
  }

  fetchAhead(item) {
    fetchAhead(item);
  }

  async prepareImage() {
    this.#start = await loadStart();
  }

  afterImage() {
    const { source, unsaved, opinions } = this.#start;
    const { width, height, outline = [0, 0, width, height] } = stage.panes.viewer.picture;
    const rivals = [...opinions].filter(([{ reader }]) => reader).map(([{ reader }, { boxes }]) => ({ reader, boxes }));
    const isChanged = unsaved && !areSame(unsaved, source.boxes);
    if (unsaved && !isChanged) dropUnsaved(state.item.id);
    this.#drawing.open({ size: outline.slice(2), source, unsaved: isChanged ? unsaved : null, rivals });
  }

  confirm(event) {
    const drawing = this.#drawing;
    if (!drawing.isOpen) return;
    stage.panes.strokes.finish();
    const stray = drawing.boxes.find(({ name }) => !state.queue.classes.includes(name));
    if (drawing.isHidden) {
      drawing.toggleHidden();
      showNotice("The boxes were hidden, so they were not saved. Enter saves them now.");
    } else if (stray) {
      drawing.select(stray);
      showNotice(`Not saved: ${stray.name} is no class any more. Give the selected box another, or delete it.`);
    } else if (this.#hasAnswer) {
      give({ drawing: drawingOf(drawing.boxes) }, event);
    } else if (state.queue.queue === "doubted" && !this.#start.opinions.size) {
      super.confirm();
    } else {
      showNotice('There is no box to save. If there is nothing to mark, choose "Nothing here" (E).');
    }
  }

  choose(opinion, event) {
    if (!opinion.mask) return super.choose(opinion, event);
    if (!opinion.reader && !this.#drawing.isEdited && !this.answer) return this.confirm(event); // the label in doubt
    this.#editing(() => {
      if (!this.#start.opinions.has(opinion)) return showNotice("Those boxes could not be loaded.");
      if (this.#drawing.isEdited) showNotice("Undo brings your own boxes back.");
      this.#drawing.take(this.#start.opinions.get(opinion));
    })();
  }

  describe(label) {
    return label.replaceAll("|", ", ");
  }

  describeForUndo(label) {
    return label === state.queue.no_finding ? label : "the boxes";
  }

  // Whether Enter has something to save. That there is no box counts only where a reader has said so.
  get #hasAnswer() {
    const { boxes, source, isEdited } = this.#drawing;
    return boxes.length > 0 || Boolean(source.title && !source.isDraft && !isEdited);
  }

  get #confirmText() {
    const { boxes, source, isOpen, isEdited } = this.#drawing;
    if (!isOpen || state.view !== "image") return "Save the boxes";
    if (!this.#hasAnswer) return "No box to save";
    return isEdited ? `Save ${countedBoxes(boxes)}` : `Accept ${source.title}`;
  }

  // Makes an action that ends any drag first, and does nothing unless the boxes may be changed.
  #editing(action) {
    return () => {
      const { strokes } = stage.panes;
      if (state.view !== "image" || !this.#drawing.isOpen || strokes.isLocked) return;
      strokes.finish();
      action();
    };
  }

  #classButton(name, key) {
    const button = this.button(key, name, () => this.#chooseClass(name), { value: name });
    const swatch = element("i", { className: "swatch" });
    swatch.style.color = colourOf(name);
    button.firstChild.after(swatch);
    button.append(element("b", { className: "count" }));
    return button;
  }

  // It is for the selected box, and for the boxes to come.
  #chooseClass(name) {
    const drawing = this.#drawing;
    drawing.className = name;
    const rename = this.#editing(() => drawing.change("the change of class", { name }));
    if (drawing.selected && drawing.selected.name !== name) rename();
    steps.draw();
  }

  #remove() {
    const box = this.#drawing.selected ?? this.#tool.hovered;
    if (box) this.#drawing.remove(box);
    else showNotice("Select a box to delete it.");
  }

  // Where there are boxes, it takes a second press: one slip must not say that they are not there.
  #sayNothing(event) {
    stage.panes.strokes.finish();
    const { boxes, isEdited } = this.#drawing;
    if (boxes.length && this.#warnedOf !== boxes) {
      this.#warnedOf = boxes;
      isSecondTap(event, "answer"); // so that a double tap is no second press
      return showNotice(`This image has ${countedBoxes(boxes)}. To say that nothing is here, choose that again.`);
    }
    this.#warnedOf = null;
    give(isEdited && !boxes.length ? { drawing: drawingOf([]) } : { label: state.queue.no_finding }, event);
  }

  #keep() {
    const { boxes, isEdited } = this.#drawing;
    if (isEdited) keepUnsaved(state.item.id, drawingOf(boxes));
    else dropUnsaved(state.item.id);
  }
}
