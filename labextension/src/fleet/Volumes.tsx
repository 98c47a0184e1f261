import { closeIcon, deleteIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Api } from '../api/client';
import type { Volume } from '../api/records';
import { AskedList } from '../panel/Asked';
import { useSky } from '../panel/context';
import { Facts, IconButton, Reason, Status } from '../panel/controls';
import { remove } from '../panel/removal';

const EMPTY = 'No volumes. Make one with %sky volumes apply.';

export function Volumes({ filter }: { filter: string }) {
  return (
    <AskedList<Volume>
      route="/volumes"
      noun="volumes"
      empty={EMPTY}
      filter={filter}
      texts={(it) => [it.name, it.status]}
      row={(it, refresh) => <VolumeRow key={it.name} volume={it} onChange={refresh} />}
    />
  );
}

function VolumeRow({ volume, onChange }: { volume: Volume; onChange: () => void }) {
  const { api, store } = useSky();
  const { name, used_by, use_existing } = volume;
  return (
    <li className="sky-panel-row">
      <div className="sky-panel-line">
        <strong className="sky-panel-node" title={name}>
          {name}
        </strong>
        {store.mayUse && (
          <IconButton
            icon={use_existing ? closeIcon : deleteIcon}
            label={`${use_existing ? 'Let go of' : 'Delete'} volume ${name}`}
            onClick={({ detail }) => detail < 2 && void deleteVolume(api, volume, onChange)}
          />
        )}
      </div>
      <Facts>
        <Status status={volume.status} />
        {`${volume.size_gb} GB`}
        {used_by.length > 0 && `by ${used_by.join(', ')}`}
      </Facts>
      <Reason text={volume.reason} />
      <Facts>
        {volume.infra}
        {volume.access_mode}
      </Facts>
    </li>
  );
}

function deleteVolume(api: Api, volume: Volume, onChange: () => void): Promise<void> {
  const { name, created_at, use_existing } = volume;
  return remove<Volume>(api, {
    verb: use_existing ? 'Let go of' : 'Delete',
    yes: use_existing ? 'Let go' : 'Delete',
    noun: 'volume',
    name,
    consequence: use_existing
      ? 'It was made elsewhere, so its claim and data are kept.'
      : 'The data on it is deleted for good.',
    route: '/volumes',
    isSame: (listed) => listed.name === name && listed.created_at === created_at,
    request: ['POST', '/volumes/delete', { name }],
    onChange,
  });
}
