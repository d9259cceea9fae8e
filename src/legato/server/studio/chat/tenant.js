// The tenant that a developer chats for. A resource has one tenant, so each resource keeps its own.
import { lastingSlot } from '../lib/storage.js';

/** @param {string | undefined} resource */
export function tenantSlot(resource) {
  return lastingSlot(`tenant.${resource ?? ''}`, '');
}
