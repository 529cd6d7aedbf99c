// Without a GPU, Chromium copies every 2D canvas for each frame in which anything on the page moves, such as a brush.
// That takes 10 ms for 12 million pixels. A canvas that is handed whole bitmaps is copied only when it gets one.
const MOST_PIXELS = 1 << 22; // of a 2D canvas

export const isLarge = ({ width, height }) => width * height > MOST_PIXELS;

// Gives a canvas all its pixels, as an ImageData. It can have no 2D context before or after.
export function putAsBitmap(canvas, pixels) {
  const source = new OffscreenCanvas(pixels.width, pixels.height);
  source.getContext("2d").putImageData(pixels, 0, 0);
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(source.transferToImageBitmap());
}
