import { copyIcon, launchIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Service } from '../api/records';
import { chartIcon } from '../metrics/icon';
import { useSky } from '../panel/context';
import { Facts, NameToggle, OfferedButton, Reason, Status, Warning } from '../panel/controls';
import { FilteredList } from '../panel/lists';
import { MenuButton } from '../panel/MenuButton';
import { NotebookLink } from '../panel/NotebookLink';
import { priceOrFree } from '../panel/words';
import { Details } from './Details';
import { ServiceCommands } from './ids';
import { readiness, update } from './words';

const MENU = [
  [ServiceCommands.open, ServiceCommands.copyUrl, ServiceCommands.share],
  [ServiceCommands.traffic, ServiceCommands.controllerLog, ServiceCommands.balancerLog],
  [ServiceCommands.copyToken, ServiceCommands.rotateToken],
  [ServiceCommands.down],
];

export function Services({ filter }: { filter: string }) {
  const { store } = useSky();
  return (
    <FilteredList
      noun="services"
      items={store.allServices()}
      filter={filter}
      texts={(it) => [it.name, it.status]}
      row={(it) => <ServiceRow key={it.id} service={it} />}
    />
  );
}

function ServiceRow({ service }: { service: Service }) {
  const [isOpen, setOpen] = React.useState(false);
  return (
    <li className="sky-panel-row sky-panel-service">
      <Overview service={service} isOpen={isOpen} setOpen={setOpen} />
      {isOpen && <Details service={service} />}
    </li>
  );
}

interface OverviewProps {
  service: Service;
  isOpen: boolean;
  setOpen: (isOpen: boolean) => void;
}

const Overview = React.memo(function Overview({ service, isOpen, setOpen }: OverviewProps) {
  const { name, endpoint, notebook } = service;
  const args = { service: name };
  return (
    <>
      <div className="sky-panel-line">
        <NameToggle name={name} isOpen={isOpen} setOpen={setOpen} />
        <OfferedButton
          icon={launchIcon}
          label={`Open ${name} in the browser`}
          command={ServiceCommands.open}
          args={args}
        />
        <OfferedButton
          icon={chartIcon}
          label={`Show the traffic of ${name}`}
          command={ServiceCommands.traffic}
          args={args}
        />
        <MenuButton name={`service ${name}`} groups={MENU} args={args} />
      </div>
      <Facts>
        <Status status={service.status} />
        {readiness(service)}
        {priceOrFree(service.hourly_usd)}
        {update(service)}
      </Facts>
      <Reason text={service.reason} />
      {endpoint && (
        <div className="sky-panel-line">
          <span className="sky-panel-url">{endpoint}</span>
          <OfferedButton
            icon={copyIcon}
            label={`Copy the URL of ${name}`}
            command={ServiceCommands.copyUrl}
            args={args}
          />
        </div>
      )}
      <Facts>
        {service.audience}
        {notebook && <NotebookLink notebook={notebook} />}
      </Facts>
      {service.warnings.map((text, index) => (
        <Warning key={index} text={text} />
      ))}
    </>
  );
});
