import { request } from "../api.js";
import { $, element, showError } from "../dom.js";

const MOST_CACHED = 300; // squares of the pyramid
const TILES_IN_VIEW = 4; // across the screen, after going to one

let library = null;

// A whole slide in OpenSeadragon, with boxes around some of its tiles.
export class SlideViewer {
  #viewer = null;
  #item = null;
  #boxes = {}; // of each kind, the element around each tile

  constructor() {
    new ResizeObserver(() => this.#resize()).observe($("slide"));
  }

  // Returns once the slide can be seen.
  async show(item) {
    this.#item = item;
    this.#boxes = {};
    this.#viewer?.destroy();
    this.#viewer = null;
    $("slide").hidden = !item;
    if (!item) return;
    this.#viewer = await this.#create();
    await new Promise((resolve, reject) => {
      this.#viewer.addOnceHandler("tile-loaded", resolve);
      this.#viewer.open(pyramidOf(item, (error) => (reject(error), item === this.#item && showError(error))));
    });
    this.#drawReadout();
  }

  // The tile of tissue at a point of the screen, if there is one.
  tileAt({ clientX, clientY, target }) {
    if (this.#viewer.navigator.element.contains(target)) return undefined;
    const { left, top } = $("slide").getBoundingClientRect();
    const { x, y } = this.#viewer.viewport.viewerElementToImageCoordinates(new OpenSeadragon.Point(clientX - left, clientY - top));
    return this.#item.parts.find(({ box: [left, top, width, height] }) => x >= left && x < left + width && y >= top && y < top + height);
  }

  goTo({ box: [left, top, width, height] }) {
    const margin = (TILES_IN_VIEW - 1) / 2;
    this.#viewer.viewport.fitBounds(this.#place([left - margin * width, top - margin * height, TILES_IN_VIEW * width, TILES_IN_VIEW * height]));
  }

  mark(kind, parts) {
    const boxes = (this.#boxes[kind] ??= new Map());
    for (const [part, box] of boxes) {
      if (parts.includes(part)) continue;
      this.#viewer.removeOverlay(box);
      boxes.delete(part);
    }
    for (const part of parts) {
      if (boxes.has(part)) continue;
      boxes.set(part, element("div", { className: `tile ${kind}` }));
      this.#viewer.addOverlay(boxes.get(part), this.#place(part.box));
    }
  }

  zoomBy(factor) {
    this.#viewer.viewport.zoomBy(factor).applyConstraints();
  }

  reset() {
    this.#viewer.viewport.goHome();
  }

  // A slide that was wholly in view stays so, as when the model's reasons take a part of the screen.
  #resize() {
    const { clientWidth, clientHeight } = $("slide");
    const viewport = this.#viewer?.viewport;
    if (!viewport || !clientWidth || !clientHeight) return;
    const wasWhole = viewport.getZoom() <= 1.001 * viewport.getHomeZoom();
    viewport.resize(new OpenSeadragon.Point(clientWidth, clientHeight), true);
    if (wasWhole) viewport.goHome(true);
    this.#viewer.forceRedraw();
    this.#drawReadout();
  }

  #place(box) {
    return this.#viewer.viewport.imageToViewportRectangle(...box);
  }

  async #create() {
    await (library ??= loadLibrary());
    const viewer = OpenSeadragon({
      element: $("slide"),
      drawer: "canvas",
      autoResize: false,
      showNavigationControl: false, // its buttons are pictures that are not bundled
      showNavigator: true,
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorAutoFade: false,
      keyboardNavEnabled: false, // the keys are the page's
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
      zoomPerScroll: 1.4,
      animationTime: 0.3,
      maxZoomPixelRatio: 4,
      maxImageCacheCount: MOST_CACHED,
      imageLoaderLimit: 3, // or an answer would wait behind them for a connection
    });
    viewer.addHandler("animation", () => this.#drawReadout());
    return viewer;
  }

  #drawReadout() {
    if (!this.#viewer?.isOpen()) return;
    const { width, height, microns } = this.#item.slide;
    const { viewport } = this.#viewer;
    const across = viewport.viewportToImageRectangle(viewport.getBounds(true)).width * microns;
    const field = across < 1000 ? `${across.toFixed(0)} µm` : `${(across / 1000).toFixed(1)} mm`;
    $("readout").textContent = `${width} × ${height} px · the view is ${field} wide`;
  }
}

// The page's own requests fetch the squares, so that they carry the reader's token.
function pyramidOf({ id, slide: { width, height, square } }, onFailure) {
  return {
    width,
    height,
    tileSize: square,
    minLevel: Math.min(Math.log2(square), Math.ceil(Math.log2(Math.max(width, height)))),
    getTileUrl: (level, column, row) => `pyramid/${id}?${new URLSearchParams({ level, column, row })}`,
    hasTransparency: () => false,
    downloadTileStart(job) {
      request(job.src).then((response) => response.blob()).then(createImageBitmap).then((bitmap) => {
        const context = element("canvas", { width: bitmap.width, height: bitmap.height }).getContext("2d");
        context.drawImage(bitmap, 0, 0);
        job.finish(context, null, "context2d");
      }, (error) => {
        job.fail(error.message, null);
        onFailure(error);
      });
    },
    downloadTileAbort() {},
  };
}

// Only a project of slides needs it.
function loadLibrary() {
  // OpenSeadragon adds a style of its own unless it finds this one, and the page's policy would refuse that.
  const style = document.createElementNS(null, "style"); // which is no HTML, and so does nothing
  style.setAttribute("data-openseadragon-mobile-css", "");
  return new Promise((onload, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The slide viewer did not load."));
    };
    document.head.append(style, element("script", { src: "openseadragon/openseadragon.min.js", onload, onerror }));
  });
}
