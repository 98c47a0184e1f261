import { Notification } from '@jupyterlab/apputils';
import { URLExt } from '@jupyterlab/coreutils';

import type { Cluster } from '../api/records';
import type { Sky } from './context';
import { Form } from './form';
import { refuseIfGone } from './lifecycle';

export async function openPort(sky: Sky, cluster: Cluster, rank: number): Promise<void> {
  const { api, app } = sky;
  const form = new Form();
  const value = String(cluster.ports[0] ?? '');
  const field = form.addNumber('Port', { value, min: '1', max: '65535' });
  form.addNote('Leave it empty for the port that jobs see as $SKY_JUPYTER_PORT.');
  if (!(await form.ask(`Open a port of ${nodeTitle(cluster, rank)}`, 'Open'))) {
    return;
  }
  refuseIfGone(sky, cluster);
  // Now, while the click still counts: after a wait for the server, a popup blocker would refuse.
  const tab = window.open('', '_blank');
  try {
    const port = field.value ? field.valueAsNumber : null;
    const request = { cluster: cluster.name, port, rank };
    const { path } = await api.request<{ path: string }>('POST', '/forwards', request);
    const url = URLExt.join(app.serviceManager.serverSettings.baseUrl, path);
    if (tab) {
      // The page is not trusted, and must get no hold of this one.
      tab.opener = null;
      tab.location.replace(url);
    } else {
      offerLink(cluster, url);
    }
  } catch (error) {
    tab?.close();
    throw error;
  }
}

function offerLink(cluster: Cluster, url: string): void {
  const callback = () => void window.open(url, '_blank', 'noopener');
  Notification.info(`The browser blocked the tab for ${cluster.name}.`, {
    actions: [{ label: 'Open it', callback }],
    autoClose: false,
  });
}

function nodeTitle(cluster: Cluster, rank: number): string {
  return rank ? `node ${rank} of ${cluster.name}` : cluster.name;
}
