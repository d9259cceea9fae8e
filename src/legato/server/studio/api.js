// The server's API, and the UI message stream.
export async function request(path, { body, ...options } = {}) {
  const token = sessionStorage.getItem('legato.token');
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { headers, body: body && JSON.stringify(body), ...options });
  if (response.ok) return response;
  const said = await response.json().then((reply) => reply.error, () => response.statusText);
  throw Object.assign(new Error(said), { status: response.status });
}

export const get = async (path) => (await request(path)).json();

export async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const events = (pending + piece.value).split('\n\n');
    pending = events.pop();
    for (const event of events) {
      if (event === 'data: [DONE]') return;
      yield JSON.parse(event.slice('data: '.length));
    }
  }
  throw new Error('The connection was lost.');
}

export function apply(message, chunk) {
  const { parts } = message;
  const { type, ...fields } = chunk;
  const call = chunk.toolCallId && parts.findLast((part) => part.toolCallId === chunk.toolCallId);
  if (type === 'start') message.id = chunk.messageId ?? message.id;
  else if (type === 'start-step') parts.push({ type: 'step-start' });
  else if (type === 'reset-step') parts.length = parts.findLastIndex((part) => part.type === 'step-start') + 1;
  else if (type === 'text-start' || type === 'reasoning-start') parts.push({ type: type.split('-')[0], text: '' });
  else if (type.endsWith('-delta')) parts.at(-1).text += chunk.delta;
  else if (type === 'tool-input-available') parts.push({ type: `tool-${chunk.toolName}`, state: 'input-available', ...fields });
  else if (type === 'tool-approval-request') Object.assign(call, { state: 'approval-requested', approval: { id: chunk.approvalId } });
  else if (type.startsWith('tool-output-')) Object.assign(call ?? {}, fields, { state: type.slice('tool-'.length) });
  else if (['file', 'source-url', 'data-tripwire'].includes(type)) parts.push(chunk);
  else if (type === 'error') throw new Error(chunk.errorText);
}
