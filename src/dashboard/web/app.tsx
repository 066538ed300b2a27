import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/data.css';
import './styles/run.css';
import { render, type VNode } from 'preact';
import { api } from './api.js';
import { useLive } from './live.js';
import { SignIn } from './pages/sign-in.js';
import { Shell } from './shell.js';
import { Loaded } from './ui/loaded.js';

function App(): VNode {
  const live = useLive(() => api('GET /api/session'));
  // Once there is a session, the page reports any failure.
  return (
    <Loaded live={live.data ? { data: live.data } : live}>
      {(session) => (session.authorized ? <Shell {...session} /> : <SignIn />)}
    </Loaded>
  );
}

render(<App />, document.getElementById('app') as HTMLElement);
