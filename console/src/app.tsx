import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { GatewayPage } from "./admin/gateway_page";
import { TokensPage } from "./admin/tokens_page";
import { identity, isReachable } from "./api/client";
import { poll } from "./api/polling";
import { refreshIdentity, signIn, signOut, takeLinkCredential } from "./api/sign_in";
import type { Identity } from "./api/types";
import { ConnectPage } from "./connect_page";
import { route } from "./lib/route";
import { useStore } from "./lib/store";
import { scheme, switchScheme } from "./lib/theme";
import { ListPage } from "./list/page";
import { SessionPage } from "./session/page";
import { SignInPage } from "./sign_in_page";
import { Action } from "./ui/action";
import { Confirmation } from "./ui/confirm";
import { Icon } from "./ui/icon";
import { Empty } from "./ui/layout";
import { Notices } from "./ui/notices";

const HEARTBEAT_MS = 3000;

const SECTIONS = [
  { name: "sessions", title: "Sessions", isAdmins: false },
  { name: "connect", title: "Connect", isAdmins: false },
  { name: "gateway", title: "Gateway", isAdmins: true },
  { name: "tokens", title: "Tokens", isAdmins: true },
];

function TopBar({ me, section }: { me: Identity; section: string }) {
  const isDark = useStore(scheme) === "dark";

  return (
    <header class="top-bar">
      <a class="brand" href="#/">
        <img src="console/icon.svg" alt="" />
        <span>cellblock</span>
      </a>
      <nav aria-label="Console">
        {SECTIONS.filter((each) => me.admin || !each.isAdmins).map(({ name, title }) => (
          <a key={name} href={`#/${name}`} aria-current={name === section ? "page" : undefined}>
            {title}
          </a>
        ))}
      </nav>
      <span class="who">{me.anonymous ? "anonymous" : me.name}</span>
      <button
        type="button"
        class="plain"
        aria-label={isDark ? "Use the light scheme" : "Use the dark scheme"}
        onClick={switchScheme}
      >
        <Icon name={isDark ? "sun" : "moon"} />
      </button>
      {!me.anonymous && (
        <Action class="plain" run={signOut}>
          Sign out
        </Action>
      )}
    </header>
  );
}

function Page({ me, place }: { me: Identity; place: string[] }) {
  const [section = "sessions", id, tab = "cells", ...rest] = place;

  if (section === "sessions") {
    return id ? <SessionPage key={id} id={id} tab={tab} rest={rest} /> : <ListPage />;
  }
  if (section === "connect") return <ConnectPage />;
  if (section === "gateway" && me.admin) return <GatewayPage />;
  if (section === "tokens" && me.admin) return <TokensPage me={me} />;
  return (
    <Empty title="There is no such page for this token">
      <a href="#/">Go to the sessions</a>
    </Empty>
  );
}

function SignedIn({ me }: { me: Identity }) {
  const place = useStore(route);
  const main = useRef<HTMLElement>(null);

  // What had the focus may have gone with the last page. Tab then goes on from the new one.
  useLayoutEffect(() => {
    if (place && document.activeElement === document.body) main.current?.focus();
  }, [place]);
  return (
    <>
      <TopBar me={me} section={place[0] ?? "sessions"} />
      <main ref={main} tabIndex={-1}>
        <Page me={me} place={place} />
      </main>
      <Confirmation />
    </>
  );
}

/** Follows a sign-in link, and keeps `identity` true. Returns why the link failed, if it did. */
function useSignIn(isSignedOut: boolean): unknown {
  const [failure, setFailure] = useState<unknown>(null);
  const [isReady, setReady] = useState(false);

  useEffect(() => {
    async function followLink(): Promise<void> {
      const credential = takeLinkCredential();

      if (credential) {
        await signIn(credential).catch((error) => {
          setFailure(error);
          return refreshIdentity().catch(() => {});
        });
      }
      setReady(true);
    }
    void followLink();
    addEventListener("hashchange", followLink);
    return () => removeEventListener("hashchange", followLink);
  }, []);
  useEffect(() => {
    if (isSignedOut || !isReady) return;
    return poll(() => refreshIdentity().then(() => setFailure(null)), HEARTBEAT_MS).stop;
  }, [isSignedOut, isReady]);
  return failure;
}

export function App() {
  const me = useStore(identity);
  const isConnected = useStore(isReachable);
  const linkFailure = useSignIn(me === null);

  return (
    <>
      {!isConnected && me !== null && (
        <div class="outage" role="alert">
          The gateway does not answer. Reconnecting…
        </div>
      )}
      {me && <SignedIn key={me.name} me={me} />}
      {me === null && <SignInPage linkFailure={linkFailure} />}
      <Notices />
    </>
  );
}
