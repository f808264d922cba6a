// Draws the frame and the magnifier. Pixel (0, 0) is the centre of the frame's first pixel.

const MAGNIFICATION = 8;
const COLOURS = { grid: "#6fd0ffb0", used: "#7dffb0", blunder: "#ff9d3c", selected: "#ffffff", crosshair: "#ff4060" };

/** A canvas that shows the picture at some scale, with some pixel in its middle. */
class View {
  constructor(canvas, picture) {
    Object.assign(this, { canvas, picture, pen: canvas.getContext("2d"), scale: 1, middle: [0, 0] });
  }

  /** The frame's pixel under a pointer event. */
  pixelAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const offsets = [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
    return offsets.map((offset, axis) => this.middle[axis] + offset / this.scale);
  }

  place([u, v]) {
    const { clientWidth, clientHeight } = this.canvas;
    return [clientWidth / 2 + (u - this.middle[0]) * this.scale, clientHeight / 2 + (v - this.middle[1]) * this.scale];
  }

  drawPicture() {
    const { canvas, pen, picture, scale } = this;
    // The size on screen is set by the style sheet; this sets how many dots it holds.
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.drawImage(picture, ...this.place([-0.5, -0.5]), picture.width * scale, picture.height * scale);
  }

  stroke(places, colour) {
    this.pen.strokeStyle = colour;
    this.pen.beginPath();
    places.forEach((place) => this.pen.lineTo(...place));
    this.pen.stroke();
  }

  label(text, [x, y], colour) {
    Object.assign(this.pen, { fillStyle: colour, shadowColor: "#000", shadowBlur: 3 });
    this.pen.fillText(text, x, y);
    this.pen.shadowBlur = 0;
  }

  drawMarks(marks) {
    for (const { pixel, name, kind } of marks) {
      const [x, y] = this.place(pixel);
      this.pen.strokeStyle = COLOURS[kind];
      this.pen.beginPath();
      this.pen.arc(x, y, 8, 0, 2 * Math.PI);
      this.pen.stroke();
      this.label(name, [x + 11, y - 6], COLOURS[kind]);
    }
  }
}

export class FrameView extends View {
  draw(grid, marks) {
    const { canvas, picture } = this;
    this.scale = Math.min(canvas.clientWidth / picture.width, canvas.clientHeight / picture.height);
    this.middle = [(picture.width - 1) / 2, (picture.height - 1) / 2];
    this.drawPicture();
    for (const line of grid) {
      const places = line.pixels.map((pixel) => this.place(pixel));
      const [x, y] = this.place(line.at);
      this.stroke(places, COLOURS.grid);
      this.label(line.label, [x - 18, y - 3], "#d8f3ff");
    }
    this.drawMarks(marks);
  }
}

export class Magnifier extends View {
  draw(middle, marks) {
    Object.assign(this, { middle, scale: MAGNIFICATION });
    this.drawPicture();
    this.drawMarks(marks);
    // The crosshair leaves its very centre free, so that the mark stays in sight.
    const [x, y] = this.place(middle);
    for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      this.stroke([[x + 3 * dx, y + 3 * dy], [x + x * dx, y + y * dy]], COLOURS.crosshair);
    }
  }
}
