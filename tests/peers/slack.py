"""A loopback Slack: the Web API and Socket Mode, with the limits that Slack documents.

A channel's id begins with C, a DM's with D, and a group DM's with G.
"""

import asyncio
import json
import time
import uuid
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from headway.connectors.slack.manifest import manifest
from tests.peers.server import Buckets, Server
from tests.peers.slack_rules import Refused, check_call, check_message

BOT, BOT_TOKEN, APP_TOKEN = "UBOT", "xoxb-1234567890-secret", "xapp-1234567890-secret"


class FakeSlack(Server):
    def __init__(self):
        self.calls, self.sockets, self.files, self.downloads = [], [], {}, []
        self.channels = defaultdict(list)
        self.gone = set()  # Channels that the bot cannot reach.
        self.scopes = set(manifest("coder")["oauth_config"]["scopes"]["bot"])
        self.not_joined = set()
        self.users = {}  # What `users.info` says of those who are not ordinary members.
        self.refused_blocks = set()  # Types that this workspace does not take.
        self.responses = []  # What was sent to a `response_url`.
        self.sessions = {}  # The state of each thread, which stays until it is changed.
        self.statuses = {}  # The older kind of status line, which a post clears.
        self.mention_comes_first = False
        self.is_down = False
        # For each method's next calls: "429", "500", "500-after", "hang" or "drop" (done, unanswered).
        self.faults = defaultdict(list)
        self.post_limit, self.edit_limit = Buckets(40, 1), Buckets(10, 50 / 60)
        self.on_post = lambda message: None
        self._acks, self._last_ts = {}, 0

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._api),
            web.get("/link", self._link),
            web.post("/upload/{id}", self._upload),
            web.get("/files-pri/{id}", self._download),
            web.get("/", self._sign_in),
            web.post("/commands/{id}", self._respond),
        ]

    @property
    def environment(self):
        url = f"http://{self.host}/api/"
        return {"HEADWAY_SLACK_API_URL": url, "SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}

    # What a test drives.

    def posts(self, channel="C1"):
        return [message for message in self.channels[channel] if message.get("user") == BOT]

    def called(self, method):
        return [arguments for name, arguments in self.calls if name == method]

    def write(self, text, channel="C1", user="U1", **extra):
        """A message in the history, with no event."""
        message = {
            "type": "message",
            "channel": channel,
            "user": user,
            "text": text,
            "ts": self._ts(),
            **extra,
        }
        if user is None:  # From a webhook.
            del message["user"]
        for parent in self.channels[channel] if "thread_ts" in extra else []:
            if parent["ts"] == extra["thread_ts"]:
                parent.update(thread_ts=parent["ts"], reply_count=parent.get("reply_count", 0) + 1)
        self.channels[channel].append(message)
        return message

    async def say(self, text, channel="C1", user="U1", **extra):
        message = self.write(text, channel, user, **extra)
        kind = {"C": "channel", "D": "im", "G": "mpim"}[channel[0]]
        events = (
            [{**message, "channel_type": kind}] if kind != "mpim" or "mpim:history" in self.scopes else []
        )
        if f"<@{BOT}>" in text and kind != "im":
            mention = {key: each for key, each in message.items() if key not in ("files", "subtype")}
            events.insert(0 if self.mention_comes_first else 1, {**mention, "type": "app_mention"})
        for event in events:
            await self.event(event)
        return message

    def attachment(self, name, content, kind="text/plain", **state):
        key = uuid.uuid4().hex
        described = {"id": key, "name": name, "mimetype": kind, "size": len(content)}
        described["url_private_download"] = f"http://{self.host}/files-pri/{key}"
        self.files[key] = {"name": name, "content": content, "described": described, **state}
        return described

    async def event(self, event, **options):
        return await self.deliver("events_api", {"type": "event_callback", "event": event}, **options)

    async def slash(self, text, channel="C1", user="U1", command="/headway"):
        payload = {"command": command, "text": text, "user_id": user, "channel_id": channel}
        payload["response_url"] = f"http://{self.host}/commands/{uuid.uuid4().hex}"
        return await self.deliver("slash_commands", {**payload, "trigger_id": uuid.uuid4().hex})

    async def click(self, message, button, user="U1"):
        action = {**button, "action_ts": self._ts()}
        payload = {"type": "block_actions", "user": {"id": user}, "channel": {"id": message["channel"]}}
        return await self.deliver("interactive", {**payload, "message": message, "actions": [action]})

    async def press_stop(self, thread, channel="C1", user="U1"):
        """Slack's own button, which is there while a session is processing. The status stays as it is."""
        assert self.sessions[thread] == "processing"
        assert "agent_session_stopped" in manifest("coder")["settings"]["event_subscriptions"]["bot_events"]
        place = {"channel": channel, "thread_ts": thread, "streaming_message_ts": []}
        await self.event({"type": "agent_session_stopped", "user": user, "event_ts": self._ts(), **place})

    async def deliver(self, kind, payload, deadline=3.0):
        """Returns the acknowledgement, or None if there is no link or the deadline passes."""
        if not self.sockets:
            return None
        key = str(uuid.uuid4())
        self._acks[key] = ack = asyncio.get_running_loop().create_future()
        with suppress(ConnectionError):
            await self.sockets[-1].send_json({"type": kind, "envelope_id": key, "payload": payload})
            await asyncio.wait([ack], timeout=deadline)
        del self._acks[key]
        return ack.result() if ack.done() else None

    async def refresh(self):
        await self.sockets[-1].send_json({"type": "disconnect", "reason": "refresh_requested"})

    def cut(self):
        for socket in self.sockets[:]:
            self.sockets.remove(socket)
            socket.transport.abort()

    # The wire.

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, time.time_ns() // 1000)
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    async def _link(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        socket.transport = request.transport
        self.sockets.append(socket)
        with suppress(ConnectionError):
            await socket.send_json({"type": "hello", "num_connections": len(self.sockets)})
            async for frame in socket:
                if frame.type is web.WSMsgType.TEXT and (ack := self._acks.get(frame.json()["envelope_id"])):
                    ack.set_result(frame.json())
        with suppress(ValueError):
            self.sockets.remove(socket)
        return socket

    async def _upload(self, request):
        self.files[request.match_info["id"]]["content"] = await request.read()
        return web.Response(text="OK")

    async def _download(self, request):
        self.downloads.append(request.headers.get("Authorization"))
        if self.downloads[-1] != f"Bearer {BOT_TOKEN}" or "files:read" not in self.scopes:
            raise web.HTTPFound("/?redir=files")
        file = self.files[request.match_info["id"]]
        if "moved_to" in file:
            raise web.HTTPFound(file["moved_to"])
        return web.Response(body=file["content"])

    async def _sign_in(self, _):
        return web.Response(text="<html>Sign in</html>", content_type="text/html")

    async def _respond(self, request):
        check_message(body := await request.json())
        self.responses.append(body | {"authorization": request.headers.get("Authorization")})
        return web.Response(text="ok")

    async def _api(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        given = {**request.query, **(await request.json() if is_json else await request.post())}
        self.calls.append((method, given))
        fault = self.faults[method].pop(0) if self.faults[method] else None
        is_over = (method == "chat.postMessage" and not self.post_limit.admit(given["channel"])) or (
            method == "chat.update" and not self.edit_limit.admit("app")
        )
        if fault == "429" or is_over:
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"}
            )
        if fault == "hang":
            await asyncio.sleep(30)
        if fault == "500" or self.is_down:
            return web.Response(status=503, text="<html>Service unavailable</html>", content_type="text/html")
        try:
            token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
            if request.headers.get("Authorization") != f"Bearer {token}":
                raise Refused("invalid_auth")
            check_call(method, given, self.scopes)
            if given.get("channel") in self.gone:
                raise Refused("channel_not_found")
            if given.get("channel") in self.not_joined:
                raise Refused("not_in_channel")
            if any(block["type"] in self.refused_blocks for block in given.get("blocks", [])):
                raise Refused("invalid_blocks")
            body = {"ok": True, **self._call(method, given)}
        except Refused as error:
            body = error.body
        if fault == "drop" and request.transport:
            request.transport.abort()
        if fault == "500-after":
            return web.json_response({"ok": False, "error": "internal_error"}, status=500)
        return web.json_response(body, headers={"X-OAuth-Scopes": ",".join(self.scopes)})

    def _call(self, method, given):
        match method:
            case "auth.test":
                return {"team_id": "T1", "user_id": BOT, "user": "coder-bot", "bot_id": "B1"}
            case "apps.connections.open":
                return {"url": f"ws://{self.host}/link"}
            case "users.info":
                user = {"id": given["user"], "profile": {"display_name": f"name-of-{given['user']}"}}
                return {"user": user | {"team_id": "T1"} | self.users.get(given["user"], {})}
            case "chat.postMessage":
                check_message(given)
                self.statuses.pop(given.get("thread_ts"), None)
                self.on_post(message := self.write(**given, user=BOT, bot_id="B1"))
                return {"ts": message["ts"], "channel": given["channel"]}
            case "chat.update":
                check_message(given, is_edit=True)
                self._message(given["channel"], given["ts"]).update(given)
                return {"ts": given["ts"]}
            case "chat.delete":
                self.channels[given["channel"]].remove(self._message(given["channel"], given["ts"]))
                return {}
            case "agents.sessions.setStatus":
                if "assistant:write" not in self.scopes:  # It is not declared an agent.
                    raise Refused("not_authorized")
                if given["status"] not in ("active", "processing", "suspended", "closed"):
                    raise Refused("invalid_arguments")
                self.sessions[given["thread_ts"]] = given["status"]
                return {}
            case "assistant.threads.setStatus":
                self.statuses[given["thread_ts"]] = given["status"]
                return {}
            case "conversations.info":
                return {"channel": {"id": given["channel"], "is_mpim": given["channel"].startswith("G")}}
            case "files.info":
                file = self.files[given["file"]]
                file["unready"] = file.get("unready", 0) - 1  # How many more times it has no address yet.
                return {"file": {"id": given["file"]} if file["unready"] >= 0 else file["described"]}
            case "files.delete":
                del self.files[given["file"]]
                return {}
            case "reactions.add":
                self._message(given["channel"], given["timestamp"]).setdefault("reactions", []).append(
                    {"name": given["name"], "users": [BOT], "count": 1}
                )
                return {}
            case "conversations.history" | "conversations.replies":
                return self._page(given)
            case "files.getUploadURLExternal":
                self.files[key := uuid.uuid4().hex] = {"name": given["filename"]}
                return {"file_id": key, "upload_url": f"http://{self.host}/upload/{key}"}
            case "files.completeUploadExternal":
                files = [
                    {**each, "name": self.files[each["id"]]["name"]} for each in json.loads(given["files"])
                ]
                thread = {"thread_ts": given["thread_ts"]} if "thread_ts" in given else {}
                self.write("", given["channel_id"], BOT, files=files, **thread)
                return {"files": files}

    def _message(self, channel, ts):
        if message := next((each for each in self.channels[channel] if each["ts"] == ts), None):
            return message
        raise Refused("message_not_found")

    def _page(self, given):
        messages = self.channels[given["channel"]]
        if "ts" in given:
            messages = [each for each in messages if given["ts"] in (each["ts"], each.get("thread_ts"))]
        else:
            messages = [
                each for each in reversed(messages) if each.get("thread_ts", each["ts"]) == each["ts"]
            ]
        oldest, latest = float(given.get("oldest", 0)), float(given.get("latest", "inf"))
        edges = (oldest, latest) if given.get("inclusive") in ("1", "true") else ()
        messages = [  # A thread's root comes first, whatever the bounds.
            each
            for each in messages
            if oldest < float(each["ts"]) < latest
            or float(each["ts"]) in edges
            or each["ts"] == given.get("ts")
        ]
        hidden = {"channel"} | (set() if given.get("include_all_metadata") in ("1", "true") else {"metadata"})
        start = int(given.get("cursor", 0))
        end = start + min(int(given.get("limit", 100)), 15)  # Slack may give fewer than were asked for.
        return {
            "messages": [{key: each[key] for key in each.keys() - hidden} for each in messages[start:end]],
            "response_metadata": {"next_cursor": str(end) if end < len(messages) else ""},
        }


def reactions_of(message):
    return [each["name"] for each in message.get("reactions", [])]


def buttons_of(message):
    rows = [block for block in message.get("blocks", []) if block["type"] == "actions"]
    return [button for row in rows for button in row["elements"]]
