import { showErrorMessage } from '@jupyterlab/apputils';

import type { Api } from '../api/client';
import { confirm, keepFocusInPanel } from './lifecycle';

interface Removal<T> {
  /** Such as "Delete". */
  verb: string;
  /** The button's, if not the verb. */
  yes?: string;
  noun: string;
  name: string;
  consequence: string;
  /** Where it is listed, and how to tell it from a later one of its name. */
  route: string;
  isSame: (listed: T) => boolean;
  request: [method: string, route: string, body?: object];
  /** Called once it has been tried, since even a refusal means that the list may be old. */
  onChange: () => void;
}

/** Confirms, then removes a row of an asked list. */
export async function remove<T>(api: Api, removal: Removal<T>): Promise<void> {
  const { verb, yes = verb, noun, name, consequence, route, isSame, request } = removal;
  if (!(await confirm(`${verb} ${noun} ${name}?`, consequence, yes, 'Cancel'))) {
    return;
  }
  keepFocusInPanel();
  try {
    // The list may be old, and the name may since have gone to another.
    if (!(await api.request<T[]>('GET', route)).some(isSame)) {
      const subject = `${noun[0]!.toUpperCase()}${noun.slice(1)} ${name}`;
      throw new Error(`${subject} has been deleted meanwhile. Nothing was changed.`);
    }
    await api.request(...request);
  } catch (error) {
    await showErrorMessage(`Could not ${verb.toLowerCase()} ${name}`, (error as Error).message);
  }
  removal.onChange();
}
