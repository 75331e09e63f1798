import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/parts.css';
import './styles/overview.css';
import './styles/inbox.css';
import './styles/team.css';
import './styles/tables.css';
import './styles/session.css';
import { render, type VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { type ApiError, asApiError, isSignedIn, signIn, signIns } from './client.ts';
import { openInSignedInTab, replaceRoute, useRoute } from './route.ts';
import { Shell } from './shell.tsx';
import { SignIn } from './sign-in.tsx';

function App(): VNode | null {
  const route = useRoute();
  const [isIn, setIn] = useState(isSignedIn);
  const [isRedeeming, setRedeeming] = useState(false);
  const [linkError, setLinkError] = useState<ApiError>();
  const ticket = /^ticket=(.*)/.exec(route.path)?.[1];

  useEffect(() => {
    signIns.addEventListener('change', () => {
      setIn(isSignedIn());
      setLinkError(undefined);
    });
  }, []);

  useEffect(() => {
    if (ticket === undefined) return;
    setRedeeming(true);
    replaceRoute('#/');
    signIn(ticket)
      .catch((error: unknown) => setLinkError(asApiError(error)))
      .finally(() => setRedeeming(false));
  }, [ticket]);

  if (ticket !== undefined || isRedeeming) return null;
  return isIn ? <Shell route={route} /> : <SignIn linkError={linkError} />;
}

addEventListener('click', openInSignedInTab);
addEventListener('auxclick', openInSignedInTab);
render(<App />, document.getElementById('console') ?? document.body);
