import { showErrorMessage } from '@jupyterlab/apputils';
import * as React from 'react';

import type { Api } from '../api/client';
import { useSky } from '../panel/context';
import { Facts, IconButton, Status } from '../panel/controls';
import { useRepeated } from '../panel/fetched';
import { confirm, keepFocusInPanel } from '../panel/lifecycle';
import { FilterBox, matches, PagedList } from '../panel/lists';
import { price } from '../panel/words';
import { KINDS, type Kind, type Outline, type Remedy } from './kinds';

/** Every user's live work. The events tell only of one's own, so this asks again and again. */
export function Everybody() {
  const [filter, setFilter] = React.useState('');
  return (
    <>
      <div className="sky-panel-toolbar">
        <FilterBox label="Filter by name, owner or status" value={filter} onChange={setFilter} />
      </div>
      {KINDS.map((kind) => (
        <Listing key={kind.title} kind={kind} filter={filter.trim().toLowerCase()} />
      ))}
    </>
  );
}

function Listing({ kind, filter }: { kind: Kind; filter: string }) {
  const { items, problem, refresh } = useRepeated<Outline>(kind.route);
  const shown = items?.filter((it) => matches(filter, kind.label(it), it.owner, it.status)) ?? [];
  const title = `${kind.title} of all users`;
  const row = (it: Outline) => (
    <Row key={it.uid ?? it.id} kind={kind} item={it} onChange={refresh} />
  );
  return (
    <section className="sky-panel-section sky-team" aria-label={title}>
      <h2>
        {kind.title} <span className="sky-panel-size">{items?.length}</span>
      </h2>
      <div role="status">{problem && <p className="sky-panel-problem">{problem}</p>}</div>
      {shown.length > 0 && <PagedList label={title} items={shown} row={row} />}
    </section>
  );
}

function Row({ kind, item, onChange }: { kind: Kind; item: Outline; onChange: () => void }) {
  const { api, store } = useSky();
  const remedies = store.broker?.role === 'admin' ? kind.remedies : [];
  return (
    <li className="sky-panel-row">
      <div className="sky-panel-line">
        <strong className="sky-panel-node" title={kind.label(item)}>
          {kind.label(item)}
        </strong>
        <span className="sky-team-owner" title={`Owner: ${item.owner}`}>
          {item.owner}
        </span>
        {remedies
          .filter(({ suits }) => suits?.(item) ?? true)
          .map((remedy) => (
            <IconButton
              key={remedy.verb}
              icon={remedy.icon}
              label={describe(kind, remedy, item)}
              onClick={({ detail }) =>
                detail < 2 && void apply(api, kind, remedy, item).then(onChange)
              }
            />
          ))}
      </div>
      <Facts>
        <Status status={item.status} />
        {item.resources}
        {item.status !== 'STOPPED' && item.hourly_usd && price(item.hourly_usd)}
      </Facts>
    </li>
  );
}

function describe(kind: Kind, { verb }: Remedy, item: Outline): string {
  return `${verb} ${kind.label(item)} of ${item.owner}`;
}

async function apply(api: Api, kind: Kind, remedy: Remedy, item: Outline): Promise<void> {
  const title = describe(kind, remedy, item);
  const warning = `${remedy.loss} This is recorded under your name.`;
  if (!(await confirm(`${title}?`, warning, remedy.verb, 'Leave It'))) {
    return;
  }
  keepFocusInPanel();
  try {
    // The list may be old, and the name may since have gone to something else.
    const now = await api.request<Outline[]>('GET', kind.route);
    if (!now.some(({ id, uid }) => id === item.id && uid === item.uid)) {
      throw new Error('It has ended meanwhile. Nothing was changed.');
    }
    const [method, route, body] = remedy.request(item);
    await api.request(method, route, body, { user: item.owner });
  } catch (error) {
    await showErrorMessage(`Failed: ${title}`, (error as Error).message);
  }
}
