import type { JupyterFrontEnd } from '@jupyterlab/application';
import { createContext, useContext } from 'react';

import type { Api } from '../api/client';
import type { Store } from './store';

export interface Sky {
  app: JupyterFrontEnd;
  api: Api;
  store: Store;
}

export const SkyContext = createContext<Sky | null>(null);

export function useSky(): Sky {
  return useContext(SkyContext)!;
}
