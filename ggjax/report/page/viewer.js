"use strict";
// Draws the clean and the adversarial cloud from one viewpoint. Names from users' files go in by textContent only.

const element = (id) => document.getElementById(id);
const gallery = JSON.parse(element("gallery").textContent);
const canvases = [element("clean"), element("adversarial")];
const RAMP = [[170, 185, 205], [250, 190, 60], [230, 85, 40], [135, 15, 70]];
const DROPPED = [0, 125, 215];
const view = { yaw: 2.3, pitch: 0.45 };
let shown = [];

function unpack({ data, scale }) {
  const bytes = new DataView(Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0)).buffer);
  return Array.from({ length: bytes.byteLength / 2 }, (_, i) => bytes.getInt16(2 * i, true) * scale);
}

function colour(share) {
  const place = Math.min(Math.max(share, 0), 1) * (RAMP.length - 1);
  const low = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[low].map((channel, i) => channel + (place - low) * (RAMP[low + 1][i] - channel));
}

function draw(canvas, { points, colours }) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
  const unit = 0.5 * Math.min(width, height);
  const [cosYaw, sinYaw] = [Math.cos(view.yaw), Math.sin(view.yaw)];
  const [cosPitch, sinPitch] = [Math.cos(view.pitch), Math.sin(view.pitch)];
  const dots = colours.map((rgb, i) => {
    const [x, y, z] = points.slice(3 * i, 3 * i + 3);
    const toward = z * cosYaw - x * sinYaw;
    return { x: x * cosYaw + z * sinYaw, y: y * cosPitch - toward * sinPitch, z: y * sinPitch + toward * cosPitch, rgb };
  });
  const context = canvas.getContext("2d");
  for (const dot of dots.sort((a, b) => a.z - b.z)) {
    context.fillStyle = `rgb(${dot.rgb.map((channel) => Math.round(channel * (0.88 - 0.16 * dot.z)))})`;
    context.beginPath();
    const radius = unit * 0.014 * (1 + 0.25 * Math.max(dot.z, -2));
    context.arc(width / 2 + 0.93 * unit * dot.x, height / 2 - 0.93 * unit * dot.y, radius, 0, 2 * Math.PI);
    context.fill();
  }
}

function redraw() {
  canvases.forEach((canvas, i) => draw(canvas, shown[i]));
}

function show() {
  const cloud = gallery[element("cloud").selectedIndex];
  const result = cloud.results[element("run").selectedIndex];
  element("colouring").options[1].disabled = !result.sensitivity;
  if (!result.sensitivity) element("colouring").selectedIndex = 0;
  const byMoves = element("colouring").selectedIndex === 0;

  const clean = unpack(cloud.clean);
  const values = unpack(byMoves ? result.moves : result.sensitivity);
  const [least, most] = [byMoves ? 0 : Math.min(...values), Math.max(...values)];
  const colours = values.map((value) => colour((value - least) / (most - least || 1)));
  const carried = byMoves ? colours : unpack(result.source).map((source) => colours[Math.round(source)]);
  const plain = Array(clean.length / 3).fill(RAMP[0]);
  for (const point of result.dropped) plain[point] = DROPPED;
  shown = [
    { points: clean, colours: byMoves ? plain : colours },
    { points: unpack(result.points), colours: carried },
  ];

  const verdict = (name) => `${name} (${name === result.label ? "right" : "wrong"})`;
  const legend = byMoves && result.dropped.length ? ". Blue points were dropped" : "";
  element("clean-caption").textContent = `Clean: ${verdict(result.before)}${legend}`;
  element("adversarial-caption").textContent = `Adversarial: ${verdict(result.after)}. ${result.figures}`;
  element("least").textContent = Number(least.toPrecision(2));
  element("most").textContent = Number(most.toPrecision(2));
  redraw();
}

function turn(across, down) {
  view.yaw += across;
  view.pitch = Math.min(Math.max(view.pitch + down, -Math.PI / 2), Math.PI / 2);
  redraw();
}

for (const canvas of canvases) {
  let last;
  canvas.onpointerdown = (event) => {
    last = event;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    turn((event.clientX - last.clientX) / 100, (event.clientY - last.clientY) / 100);
    last = event;
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
    if (!step) return;
    event.preventDefault();
    turn(...step);
  };
}
for (const id of ["cloud", "run", "colouring"]) element(id).onchange = show;
element("ramp").style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
window.onresize = redraw;
show();
