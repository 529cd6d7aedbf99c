// What a panel draws with: `stage.panes.use(tool)`. Each method is given points, which have:
//   x, y     in the item's pixels, of the slice as it is shown. Pixel (3, 0) runs from x = 3 to 4. It may lie outside
//   place    { plane, slice }: that plane's name, and the slice's number
//   pane     where it is. What is put into `pane.frame` lies exactly over the item's pixels
//   scale    the screen's pixels to one of the item's, across. Down, it is `scale * aspect`
//   aspect   a pixel's height over its width
//   isEraser whether it is the other end of a pen
//   and the event's pointerType, timeStamp, shiftKey, altKey, ctrlKey and metaKey.
export class Tool {
  cursor = "crosshair"; // as in CSS

  down(point) {}

  // All that the pointer has passed since the last call.
  move(points) {}

  up(point) {}

  // Comes in place of `up`, if the press was no stroke after all: the start of a pinch, or a palm.
  cancel() {}

  // The reader leaves the tool or the image, or answers. A shape of several presses has to end.
  settle() {}

  // The pointer moves while nothing is pressed. The point is null when it has left.
  hover(point) {}

  // A right click. A right drag changes the window.
  otherClick(point) {}
}
