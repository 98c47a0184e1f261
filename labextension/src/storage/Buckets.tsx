import { closeIcon, copyIcon, deleteIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Api } from '../api/client';
import type { Bucket } from '../api/records';
import { AskedList } from '../panel/Asked';
import { Since } from '../panel/clock';
import { useSky } from '../panel/context';
import { Caret, Facts, IconButton, Reason, Status } from '../panel/controls';
import { NotebookLink } from '../panel/NotebookLink';
import { remove } from '../panel/removal';
import { copy } from '../services/clipboard';
import { Browser } from './Browser';

const EMPTY = 'No buckets. A task makes one with a name under file_mounts.';

export function Buckets({ filter }: { filter: string }) {
  // Buckets come, go and change hands with clusters.
  const clusters = [...useSky().store.clusters.keys()].join();
  return (
    <AskedList<Bucket>
      route="/storage"
      noun="buckets"
      empty={EMPTY}
      occasion={clusters}
      filter={filter}
      texts={(it) => [it.name, it.status, it.store]}
      row={(it, refresh) => <BucketRow key={it.id} bucket={it} onChange={refresh} />}
    />
  );
}

function BucketRow({ bucket, onChange }: { bucket: Bucket; onChange: () => void }) {
  const { api } = useSky();
  const [isOpen, setOpen] = React.useState(false);
  const { name, url, is_ours, clusters } = bucket;
  return (
    <li className="sky-panel-row sky-panel-bucket">
      <div className="sky-panel-line">
        <button className="sky-panel-name" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <Caret isOpen={isOpen} />
          <span title={url}>{name}</span>
        </button>
        <IconButton
          icon={copyIcon}
          label={`Copy the URL of bucket ${name}`}
          onClick={() => void copy('the URL', url)}
        />
        <IconButton
          icon={is_ours ? deleteIcon : closeIcon}
          label={`${is_ours ? 'Delete' : 'Forget'} bucket ${name}`}
          onClick={({ detail }) => detail < 2 && void deleteBucket(api, bucket, onChange)}
        />
      </div>
      <Facts>
        <Status status={bucket.status} />
        {bucket.store}
        {clusters.length > 0 ? (
          `on ${clusters.join(', ')}`
        ) : (
          <>
            used <Since time={bucket.last_used_at} units={1} /> ago
          </>
        )}
        {is_ours && !bucket.persistent && 'deleted with its cluster'}
        {bucket.notebook && <NotebookLink notebook={bucket.notebook} />}
      </Facts>
      <Reason text={bucket.reason} />
      {isOpen && <Browser bucket={bucket} />}
    </li>
  );
}

function deleteBucket(api: Api, bucket: Bucket, onChange: () => void): Promise<void> {
  const { id, name, url, is_ours } = bucket;
  return remove<Bucket>(api, {
    verb: is_ours ? 'Delete' : 'Forget',
    noun: 'bucket',
    name,
    consequence: is_ours
      ? `${url} and every file in it are deleted for good.`
      : `${url} was made elsewhere, so it and its files are kept.`,
    route: '/storage',
    isSame: (listed) => listed.id === id,
    request: ['DELETE', `/storage/${encodeURIComponent(name)}`],
    onChange,
  });
}
