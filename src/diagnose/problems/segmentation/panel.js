// A mask lies over the image. The reader accepts it, draws on it, or downloads it and uploads a corrected one.
import { download } from "./api.js";
import { $, element, showError, showNotice } from "./dom.js";
import { give, Panel, stage, state, steps } from "./panels/base.js";
import { Between } from "./scripts/between.js";
import { Brush, BrushSize, Eraser } from "./scripts/brush.js";
import { Carrying } from "./scripts/carrying.js";
import { Clicks } from "./scripts/clicks.js";
import { Editor } from "./scripts/editor.js";
import { Fill } from "./scripts/fill.js";
import { fetchAhead, formOf } from "./scripts/loading.js";
import { OtherPlanes } from "./scripts/planes.js";
import { Polygon } from "./scripts/polygon.js";
import { Review } from "./scripts/review.js";
import { Move, Opacity, Toolbox } from "./scripts/toolbox.js";

const editor = new Editor();
const size = new BrushSize(editor);
// Each is a MaskTool, or an Addition: see scripts/addition.js. Their controls come in this order.
const TOOLS = [
  new Brush(editor, size),
  new Eraser(editor, size),
  new Polygon(editor),
  new Fill(editor),
  new Clicks(editor),
  new Move(editor),
];
const review = new Review(editor);
const ADDITIONS = [
  new Carrying(editor),
  size,
  new Opacity(editor),
  new Between(editor),
  new OtherPlanes(editor),
  review, // last, so that what else takes Enter comes first
];
const toolbox = new Toolbox(editor, TOOLS);
const PARTS = [toolbox, ...TOOLS, ...ADDITIONS];

const onImage = (action) => () => state.view === "image" && !steps.isBusy && action();

export default class MaskPanel extends Panel {
  answerName = "mask";
  inputName = "strokes";
  takesKeyParts = false; // a mask says where the answer is
  editor = editor;
  #caption = element("span", { id: "overlay-text" });
  #captioned = null; // the plane whose slices it names
  #chooser = element("input", {
    id: "mask-file", type: "file", ariaLabel: "A corrected mask", hidden: true,
    onchange: () => steps.queue(() => this.#upload()),
  });

  constructor() {
    super();
    document.head.append(element("link", { rel: "stylesheet", href: "scripts/editor.css" }));
    $("stage").append(this.#caption);
    stage.panes.onChange(() => editor.place && editor.place.plane !== this.#captioned && this.#drawCaption());
  }

  controls() {
    const { no_finding } = state.queue;
    const giveNothing = (event) => give({ label: no_finding }, event);
    const nothing = this.button("e", "Nothing to outline", giveNothing, { value: no_finding });
    const downloadImage = () => download(`image-file/${state.item.id}`).catch(showError);
    const tools = element(
      "div",
      { className: "tools" },
      ...[...TOOLS, ...ADDITIONS].flatMap((part) => part.controls(this)),
      this.button(null, "Discard strokes", onImage(() => editor.discard()), { id: "discard" }),
      this.button("c", "Upload a mask", onImage(() => this.#chooser.click()), { id: "upload" }),
      this.button("d", "Download mask", onImage(() => this.#downloadMask().catch(showError)), { id: "get-mask" }),
      this.button(null, "Download image", onImage(downloadImage), { id: "get-image" }),
    );
    // The page's Undo moves up beside the tools, where a tablet has it at hand.
    const history = element("div", { id: "mask-history", className: "tools" }, $("undo"), this.redoButton());
    return [
      element("div", { id: "mask-answers" }, this.confirmButton(), element("div", { id: "classes" }, nothing)),
      element("div", { id: "masks" }, history, ...toolbox.controls(this), tools, this.#chooser),
    ];
  }

  draw() {
    const { source, isEdited, tool } = editor;
    this.history = tool?.history?.latest ? tool.history : editor.history;
    $("classes").firstChild.ariaPressed = this.answer?.label === state.queue.no_finding;
    const accepting = source.name ? `Accept: ${source.title}` : "Draw a mask to save";
    $("confirm").lastChild.textContent = isEdited ? "Save your mask" : accepting;
    $("confirm").disabled ||= !isEdited && !source.name;
    $("redo").disabled ||= !this.history.canRedo;
    $("discard").disabled ||= !isEdited;
    this.#drawCaption();
    for (const part of PARTS.toReversed()) part.draw(); // so that the part which takes Enter names its button
  }

  fetchAhead(item) {
    fetchAhead(item.id, state.queue.answerOf(item)?.mask ?? item.draft);
    review.fetchAhead(item);
  }

  beforeImage() {
    editor.close();
    for (const part of PARTS) part.beforeImage();
    this.fetchAhead(state.item);
  }

  prepareImage(opened) {
    return editor.open(opened, sourceOf(this.answer?.mask ? this.answer : state.opinions.find(({ mask }) => mask)));
  }

  async afterImage() {
    for (const part of PARTS) await part.afterImage();
  }

  confirm(event) {
    stage.panes.strokes.finish();
    if (PARTS.some((part) => part.confirm(event))) return;
    const { source, isEdited, isOnScreen, mask } = editor;
    if (!isEdited && !source.name) super.confirm();
    else if (!isOnScreen) showNotice("The mask is not on screen, so it was not accepted.");
    else give(isEdited ? { drawing: mask.pack() } : { label: "accept", mask: source.name }, event);
  }

  choose(opinion, event) {
    if (!opinion.mask) return super.choose(opinion, event);
    steps.take(async () => showNotice(await this.#switchTo(opinion), { lasting: true }));
  }

  describe(label) {
    return label.replaceAll("|", ", ");
  }

  describeForUndo(label) {
    return label === state.queue.no_finding ? label : "the mask";
  }

  #drawCaption() {
    const { mask, source, isEdited } = editor;
    const plane = mask && stage.slices.stack?.plane.name;
    this.#captioned = plane;
    if (!plane || !(isEdited || source.name)) return this.#caption.replaceChildren();
    const slices = mask.slicesWith(plane);
    const [first, last] = [slices[0] + 1, slices.at(-1) + 1];
    const where = first === last ? `: slice ${first}` : `: slices ${first} to ${last}`;
    const extent = !slices.length ? ": empty" : mask.origins ? where : "";
    this.#caption.textContent = (isEdited ? "your mask, not saved" : source.title) + extent;
  }

  // Shows the mask of an answer. Returns what the reader must be told of that, if anything.
  async #switchTo(answer) {
    const hidesStrokes = await editor.switchTo(sourceOf(answer));
    for (const part of PARTS) part.beforeImage();
    await this.afterImage();
    return hidesStrokes ? "It has taken the place of your strokes. Undo brings them back, until you go on." : "";
  }

  // It is the one on screen, with any strokes.
  #downloadMask() {
    const { mask, source, isEdited } = editor;
    if (isEdited) return download(`drawing-file?key=${state.item.id}`, formOf(mask.pack()));
    const query = new URLSearchParams({ queue: state.queue.queue, mask: source.name });
    return download(`mask-file/${state.item.id}?${query}`);
  }

  // The file is saved at once. The image stays, so that the reader sees how the mask lies on it.
  async #upload() {
    const { queue, item } = state;
    const [file] = this.#chooser.files;
    if (!file) return;
    const remarks = await queue.save([{ id: item.id, label: "" }], file).finally(() => (this.#chooser.value = ""));
    const ofStrokes = await this.#switchTo(queue.answerOf(item));
    const sentences = ["Saved. Enter goes on.", ofStrokes, ...remarks].filter(Boolean);
    showNotice(sentences.join(" "), { lasting: Boolean(ofStrokes) });
  }
}

// The mask of an answer, or else the model's.
function sourceOf(answer) {
  if (!answer) return { name: state.item.draft, title: state.item.draft_title, isDraft: Boolean(state.item.draft) };
  return { name: answer.mask, title: answer.reader ? `${answer.reader}'s mask` : "the saved mask", isDraft: false };
}
