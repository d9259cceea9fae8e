// Every element is made here, and text only ever becomes a text node.
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const code = (value) => el('pre', { tabIndex: 0 }, typeof value === 'string' ? value : JSON.stringify(value, null, 2));

export function link(url, ...label) {
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return el('span', {}, label);
  return el('a', { href: url, target: '_blank', rel: 'noopener noreferrer', title: url }, label);
}

// Loading a remote image would tell its host whatever the model wrote in the address.
export function image(url, alt = 'Image') {
  return /^data:image\//i.test(url) ? el('img', { src: url, alt }) : link(url, `[${alt || 'Image'}: not loaded]`);
}
