// Asking for the server's token. The page stays as it is behind the dialog, so nothing that was typed is lost.
import { RequestError, request, setToken } from '../lib/api.js';
import { el, fill, form, labelled } from '../lib/dom.js';
import { problem } from '../widgets/status.js';

/** @param {() => unknown} onSignedIn */
export function signInDialog(onSignedIn) {
  const input = el('input', { type: 'password', autocomplete: 'off', required: true });
  const refusal = el('div');
  const dialog = el(
    'dialog',
    { 'aria-labelledby': 'sign-in-heading' },
    form(
      submit,
      { class: 'stack' },
      el('h2', { id: 'sign-in-heading' }, 'Sign in'),
      el('p', { class: 'quiet' }, 'Sign in to the application and reload this page, or give a token.'),
      el('p', { class: 'quiet' }, 'A token is kept until you close this tab.'),
      labelled('Token', input),
      refusal,
      el('button', { class: 'primary' }, 'Sign in'),
    ),
  );

  async function submit() {
    try {
      const token = parseToken(input.value);
      await request('studio', { token });
      setToken(token);
    } catch (error) {
      const isWrong = error instanceof RequestError && error.status === 401;
      fill(refusal, problem(isWrong ? 'The server refused this token.' : error));
      input.select();
      return;
    }
    input.value = '';
    fill(refusal);
    dialog.close();
    onSignedIn();
  }

  return dialog;
}

/** @param {string} typed */
function parseToken(typed) {
  const token = typed.trim().replace(/^Bearer\s+/i, '');
  const stray = token.match(/[^ -~]/u);
  if (stray) {
    throw new Error(`A token cannot contain the character ${stray[0]}. It may have come along when you copied.`);
  }
  return token;
}
