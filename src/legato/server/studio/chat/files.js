// Reading a file that the user attaches.

/** @import { FilePart } from './types.js' */

const KNOWN_TO_MODELS = /^(image\/(?!svg)|text\/|application\/pdf$)/;

/**
 * @param {File} file
 * @returns {Promise<FilePart>}
 */
export async function readFile(file) {
  try {
    const mediaType = await mediaTypeOf(file);
    return { type: 'file', mediaType, filename: file.name, url: await dataUrlOf(file.slice(0, file.size, mediaType)) };
  } catch (error) {
    throw new Error(`The file ${file.name} cannot be read.`, { cause: error });
  }
}

/**
 * A browser guesses the type from the name, so TypeScript may be a video and CSV a workbook. What is text goes as text.
 * @param {File} file
 */
async function mediaTypeOf(file) {
  if (!KNOWN_TO_MODELS.test(file.type) && isText(await file.arrayBuffer())) return 'text/plain';
  return file.type || 'application/octet-stream';
}

/** @param {ArrayBuffer} bytes */
function isText(bytes) {
  try {
    return !new TextDecoder('utf-8', { fatal: true }).decode(bytes).includes('\0');
  } catch {
    return false;
  }
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
