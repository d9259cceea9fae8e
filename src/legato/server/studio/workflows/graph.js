// A workflow's graph, from top to bottom. Each step is a button that shows its status.
import { el } from '../lib/dom.js';
import { formatDuration } from '../lib/format.js';
import { redrawn } from '../lib/views.js';
import { badge, toneOf } from '../widgets/status.js';
import { markOf } from './steps.js';

/** @import { Graph, GraphNode, GraphStep } from './types.js' */
/** @import { WatchedRun } from './watched-run.js' */
/** @typedef {{ run: WatchedRun | undefined, selected: string | undefined }} Marks */

/**
 * @param {Graph} graph
 * @param {(stepPath: string) => void} onSelect
 */
export function graphView(graph, onSelect) {
  /** @type {((marks: Marks) => void)[]} */
  const updates = [];

  /**
   * @param {Graph} drawn
   * @param {string} prefix The path of the step that this graph is nested in, with a dot.
   * @returns {HTMLElement}
   */
  function flow(drawn, prefix) {
    return el(
      'ol',
      { class: 'flow' },
      drawn.nodes.map((node) => el('li', {}, nodeView(node, prefix))),
    );
  }

  /**
   * @param {GraphNode} node
   * @param {string} prefix
   */
  function nodeView(node, prefix) {
    if (node.id) return box(prefix + node.id, node.id, describeSleep(node));
    const steps = node.steps.map((step) => stepView(step, prefix));
    if (node.type === 'then') return steps;
    const lanes = steps.map((step, index) => {
      const condition =
        node.type === 'branch' &&
        el('p', { class: 'quiet' }, `if ${node.conditions?.[index] ?? 'its condition holds'}`);
      return el('div', { class: 'lane' }, condition, step);
    });
    return el(
      'div',
      { class: 'group' },
      el('p', { class: 'caption' }, describeGroup(node)),
      el('div', { class: 'lanes' }, lanes),
    );
  }

  /**
   * @param {GraphStep} step
   * @param {string} prefix
   */
  function stepView({ id, kind, description, workflow }, prefix) {
    const own = box(prefix + id, id, kind === 'function' ? description : kind);
    return workflow ? el('div', { class: 'group nested' }, own, flow(workflow, `${prefix}${id}.`)) : own;
  }

  /**
   * @param {string} stepPath
   * @param {string} name
   * @param {string | null} note
   */
  function box(stepPath, name, note) {
    const state = redrawn(
      (/** @type {(string | undefined)[]} */ values) => values,
      ([status, progress]) => [status && badge(status), progress && el('span', { class: 'quiet' }, progress)],
      el('span', { class: 'step-state' }),
    );
    const element = el(
      'button',
      { type: 'button', 'data-step': stepPath, onclick: () => onSelect(stepPath) },
      el('code', {}, name),
      note && el('span', { class: 'quiet clipped', title: note }, note),
      state.element,
    );
    updates.push(({ run, selected }) => {
      const { status, note: progress } = markOf(run, stepPath);
      state.update([status, progress]);
      element.className = status ? `step reached ${toneOf(status)}` : 'step';
      element.ariaPressed = String(selected === stepPath);
    });
    return element;
  }

  return {
    element: el('section', { class: 'graph', 'aria-label': 'Graph' }, flow(graph, '')),
    /** @param {Marks} marks */
    update(marks) {
      for (const update of updates) update(marks);
    },
  };
}

/** @param {GraphNode} node */
function describeSleep({ type, seconds }) {
  return type === 'sleep' && typeof seconds === 'number' ? `sleep for ${formatDuration(seconds)}` : 'sleep';
}

/** @param {GraphNode} node */
function describeGroup({ type, conditions, concurrency }) {
  const condition = conditions?.[0] ?? 'its condition holds';
  /** @type {Record<string, string>} */
  const descriptions = {
    parallel: 'In parallel',
    branch: 'Branch',
    dowhile: `Repeat while ${condition}`,
    dountil: `Repeat until ${condition}`,
    foreach: `For each item, ${concurrency} at a time`,
  };
  return descriptions[type] ?? type;
}
