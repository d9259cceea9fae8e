// Messages and runs as elements.
import { code, el, image, link } from './dom.js';
import { markdown } from './markdown.js';

const STATES = {
  'input-available': 'no result yet',
  'approval-requested': 'needs approval',
  'approval-responded': 'answered',
  'output-available': 'done',
  'output-error': 'failed',
  'output-denied': 'denied',
};

function toolView(part, decide) {
  const asks = part.state === 'approval-requested';
  const answer = (label, approved) => el('button', { type: 'button', className: approved ? 'primary' : '', onclick: () => decide(part, approved) }, label);
  return el('details', { className: `tool ${part.state}`, open: asks },
    el('summary', {}, el('code', {}, part.type.slice('tool-'.length)), el('span', { className: 'state' }, STATES[part.state])),
    el('h3', {}, 'Arguments'), code(part.input),
    ('output' in part || part.errorText) && [el('h3', {}, 'Result'), code(part.errorText ?? part.output)],
    asks && el('div', { className: 'actions' }, answer('Approve', true), answer('Deny', false)));
}

function partView(part, role, decide) {
  if (part.type === 'text') return role === 'user' ? el('p', {}, part.text) : markdown(part.text);
  if (part.type === 'reasoning') return el('details', { className: 'quiet' }, el('summary', {}, 'Reasoning'), markdown(part.text));
  if (part.type === 'file') return part.mediaType.startsWith('image/') ? image(part.url) : el('p', { className: 'quiet' }, `A ${part.mediaType} file`);
  if (part.type === 'source-url') return el('p', { className: 'quiet' }, 'Source: ', link(part.url, part.title || part.url));
  if (part.type === 'data-tripwire') return el('p', { className: 'warning' }, `Stopped by ${part.data.processorId}: ${part.data.reason}`);
  return part.type.startsWith('tool-') && toolView(part, decide);
}

// Only parts that have changed are drawn again, so that what is open or has the focus stays so.
export function drawMessage(article, message, decide) {
  article.className = message.role;
  article.ariaLabel = message.role;
  const stopped = message.metadata?.interrupted ? [{ type: 'stopped' }] : [];
  const parts = [...message.parts, ...stopped];
  parts.forEach((part, index) => {
    const look = `${part.type} ${part.state} ${part.text?.length}`;
    const old = article.children[index];
    if (old?.dataset.look === look) return;
    const view = el('div', {}, part.type === 'stopped' ? el('p', { className: 'quiet' }, 'Stopped.') : partView(part, message.role, decide));
    view.dataset.look = look;
    if (old) old.replaceWith(view);
    else article.append(view);
  });
  while (article.children.length > parts.length) article.lastChild.remove();
}

const seconds = (milliseconds) => `${(milliseconds / 1000).toFixed(2)} s`;

function stepView(step, total) {
  const bar = el('div', { className: 'bar' });
  Object.assign(bar.style, { marginLeft: `${(100 * step.start) / total}%`, width: `${(100 * (step.end - step.start)) / total}%` });
  const did = step.tool_calls.map((call) => call.tool_name).join(', ') || step.finish_reason;
  const attempts = step.attempts > 1 ? ` · ${step.attempts} attempts` : '';
  return el('li', {},
    el('div', {}, el('strong', {}, `Step ${step.number}`), ` ${did}`), bar,
    el('div', { className: 'quiet' }, `${step.usage.input_tokens} in, ${step.usage.output_tokens} out · ${seconds(step.end - step.start)}${attempts}`),
    step.request && el('details', {}, el('summary', {}, `Request to ${step.model}`), code(step.request)));
}

export function runView(run, number) {
  const total = Math.max(1, ...run.steps.map((step) => step.end));
  const tokens = run.usage ? ` · ${run.usage.inputTokens + run.usage.outputTokens} tokens` : '';
  return el('section', { className: 'run' },
    el('h3', {}, `Run ${number}`, el('span', { className: 'state' }, `${run.finishReason ?? 'running'}${tokens}`)),
    el('ol', {}, run.steps.map((step) => stepView(step, total))),
    (run.warnings ?? []).map((warning) => el('p', { className: 'warning' }, warning)));
}
