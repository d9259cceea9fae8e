// Light and dark. The system decides until the user does.
import { button } from '../lib/dom.js';
import { lastingSlot } from '../lib/storage.js';

const chosenTheme = lastingSlot('theme', '');

export function themeButton() {
  const { style } = document.documentElement;
  style.colorScheme = chosenTheme.read();
  function toggle() {
    const systemTheme = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    const theme = style.colorScheme || systemTheme;
    style.colorScheme = theme === 'dark' ? 'light' : 'dark';
    chosenTheme.write(style.colorScheme);
  }
  return button('◐', toggle, { class: 'bare', 'aria-label': 'Switch between light and dark' });
}
