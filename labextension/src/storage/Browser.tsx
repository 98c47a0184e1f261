import { copyIcon, downloadIcon, fileIcon, folderIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { download } from '../api/download';
import type { Bucket, BucketObject } from '../api/records';
import { Asked } from '../panel/Asked';
import { useSky } from '../panel/context';
import { Icon, IconButton } from '../panel/controls';
import { PagedList } from '../panel/lists';
import { byteSize, count } from '../panel/words';
import { copy } from '../services/clipboard';

const MAX_LISTED = 1000;
const NAMES = new Intl.Collator('en', { numeric: true });

/** One folder of a bucket at a time. */
export function Browser({ bucket }: { bucket: Bucket }) {
  const [folders, setFolders] = React.useState<string[]>([]);
  const crumbs = React.useRef<HTMLElement>(null);
  const go = (to: string[]) => {
    // The button that was pressed is about to go.
    crumbs.current?.focus();
    setFolders(to);
  };
  const url = [bucket.url, ...folders].join('/');
  // One more than is shown tells whether there are more.
  const route = `/storage/objects?${new URLSearchParams({ url, limit: String(MAX_LISTED + 1) })}`;
  const row = (it: BucketObject) => (
    <Entry
      key={`${it.is_folder} ${it.name}`}
      entry={it}
      folderUrl={url}
      onEnter={(name) => go([...folders, name])}
    />
  );
  return (
    <div className="sky-panel-details sky-bucket-browser">
      <nav ref={crumbs} tabIndex={-1} aria-label={`Folder in ${bucket.name}`}>
        {[bucket.name, ...folders].map((name, depth) => (
          <React.Fragment key={depth}>
            {depth === folders.length ? (
              <span aria-current="location">{name}</span>
            ) : (
              <button className="sky-panel-link" onClick={() => go(folders.slice(0, depth))}>
                {name}
              </button>
            )}
            {' / '}
          </React.Fragment>
        ))}
      </nav>
      <Asked<BucketObject> key={url} route={route} noun={`files of ${bucket.name}`} empty="Empty.">
        {(entries) => (
          <>
            <PagedList label={url} items={sorted(entries.slice(0, MAX_LISTED))} row={row} />
            {entries.length > MAX_LISTED && (
              <p className="sky-panel-hint">
                Only {count(MAX_LISTED, 'name')} are listed. %sky storage ls shows more.
              </p>
            )}
          </>
        )}
      </Asked>
    </div>
  );
}

function sorted(entries: BucketObject[]): BucketObject[] {
  return [...entries].sort(
    (a, b) => Number(b.is_folder) - Number(a.is_folder) || NAMES.compare(a.name, b.name),
  );
}

interface EntryProps {
  entry: BucketObject;
  folderUrl: string;
  onEnter: (name: string) => void;
}

function Entry({ entry, folderUrl, onEnter }: EntryProps) {
  const { api } = useSky();
  const name = entry.name.slice(entry.name.lastIndexOf('/') + 1);
  const url = `${folderUrl}/${name}`;
  const changed = entry.modified_at && new Date(entry.modified_at * 1000).toLocaleString();
  const label = (
    <>
      <Icon icon={entry.is_folder ? folderIcon : fileIcon} />
      <span title={changed ? `${name}\nChanged ${changed}` : name}>{name}</span>
    </>
  );
  return (
    <li className="sky-panel-line">
      {entry.is_folder ? (
        <button className="sky-panel-name" onClick={({ detail }) => detail < 2 && onEnter(name)}>
          {label}
        </button>
      ) : (
        <>
          <span className="sky-panel-name">{label}</span>
          <span className="sky-bucket-size">{byteSize(entry.size_bytes)}</span>
          <IconButton
            icon={downloadIcon}
            label={`Download ${name}`}
            onClick={({ detail }) => detail < 2 && download(api, '/storage/content', { url }, name)}
          />
        </>
      )}
      <IconButton
        icon={copyIcon}
        label={`Copy the URL of ${name}`}
        onClick={() => void copy('the URL', url)}
      />
    </li>
  );
}
