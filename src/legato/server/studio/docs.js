import { code, el } from './dom.js';

const api = await (await fetch('openapi.json')).json();
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const body = operation.requestBody?.content['application/json'].schema.$ref.split('/').pop();
    const query = (operation.parameters ?? []).filter((each) => each.in === 'query').map((each) => each.name);
    document.body.append(
      el('h2', {}, el('code', {}, `${method.toUpperCase()} ${path}`)),
      el('p', {}, `${operation.summary}. `, query.length > 0 && `Query: ${query.join(', ')}. `, body && ['Body: ', el('a', { href: `#${body}` }, body)]),
    );
  }
}
document.body.append(el('h1', {}, 'Bodies'));
for (const [name, schema] of Object.entries(api.components.schemas)) {
  document.body.append(el('details', { id: name }, el('summary', {}, name), code(schema)));
}
