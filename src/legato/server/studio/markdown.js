// Markdown to elements. There is no HTML in it: a tag is text.
import { code, el, image, link } from './dom.js';

const INLINE = /\\([\\`*_[\]])|`([^`]+)`|(!?)\[([^[\]]*)\]\(([^\s()[\]]+)\)|\*\*([^\n]{1,500}?)\*\*|\*([^\s*][^*]*)\*|\b_([^\s_][^_]*)_\b|~~([^~]+)~~/g;
const ITEM = /^(\s*)([-*+]|\d+[.)])\s+(.*)/;
const STARTS_BLOCK = /^\s*(```|#{1,6}\s|>|[-*+]\s|\d+[.)]\s)/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const DEEPEST = 8;

function inline(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const [whole, escaped, literal, bang, label, url, bold, starred, underscored, struck] = match;
    nodes.push(text.slice(end, match.index));
    end = match.index + whole.length;
    if (escaped) nodes.push(escaped);
    else if (literal) nodes.push(el('code', {}, literal));
    else if (url) nodes.push(bang ? image(url, label) : link(url, label));
    else nodes.push(el(bold ? 'strong' : struck ? 'del' : 'em', {}, inline(bold ?? struck ?? starred ?? underscored)));
  }
  return [...nodes, text.slice(end)];
}

const row = (line, tag) => el('tr', {}, line.trim().replace(/^\||\|$/g, '').split('|').map((cell) => el(tag, {}, inline(cell.trim()))));

export function markdown(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  const lines = text.split('\n');
  const blocks = [];
  let at = 0;
  const takeWhile = (fits) => {
    const start = at;
    while (at < lines.length && fits(lines[at])) at++;
    return lines.slice(start, at);
  };
  while (at < lines.length) {
    const line = lines[at++];
    const heading = line.match(/^(#{1,6})\s+(.*)/);
    const item = line.match(ITEM);
    if (!line.trim()) continue;
    if (line.trimStart().startsWith('```')) {
      blocks.push(code(takeWhile((next) => !next.trimStart().startsWith('```')).join('\n')));
      at++;
    } else if (heading) {
      blocks.push(el(`h${Math.min(6, heading[1].length + 2)}`, {}, inline(heading[2])));
    } else if (/^(-{3,}|\*{3,})\s*$/.test(line)) {
      blocks.push(el('hr'));
    } else if (line.startsWith('>')) {
      const quoted = [line, ...takeWhile((next) => next.startsWith('>'))].map((each) => each.replace(/^> ?/, ''));
      blocks.push(el('blockquote', {}, markdown(quoted.join('\n'), depth + 1)));
    } else if (item) {
      const inner = takeWhile((next) => next.search(/\S/) > item[1].length);
      const tag = /\d/.test(item[2]) ? 'ol' : 'ul';
      if (blocks.at(-1)?.localName !== tag) blocks.push(el(tag, tag === 'ol' ? { start: parseInt(item[2]) } : {}));
      blocks.at(-1).append(el('li', {}, markdown([item[3], ...inner].join('\n'), depth + 1)));
    } else if (line.includes('|') && TABLE_RULE.test(lines[at] ?? '')) {
      at++;
      blocks.push(el('table', {}, row(line, 'th'), takeWhile((next) => next.includes('|')).map((each) => row(each, 'td'))));
    } else {
      blocks.push(el('p', {}, inline([line, ...takeWhile((next) => next.trim() && !STARTS_BLOCK.test(next))].join('\n'))));
    }
  }
  return blocks;
}
