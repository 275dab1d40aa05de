"""An SSH server, by default on loopback, that accepts one key and runs commands in a home of its own."""

import asyncio
import contextlib
import os
import signal
import threading
from subprocess import PIPE

import asyncssh


@contextlib.contextmanager
def ssh_server(home, folder, address="127.0.0.1"):
    """Give the options to log in with, and the list of commands that were run."""
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    commands, children = [], []

    async def hung_up(session, child):
        """As sshd does without a terminal, this passes on a signal, and otherwise only closes the input."""
        try:
            with contextlib.suppress(asyncssh.Error, OSError):
                await session.stdin.read()
        except asyncssh.SignalReceived:
            os.kill(child.pid, signal.SIGKILL)
        child.stdin.close()

    async def execute(session):
        commands.append(session.command)
        ends = " ".join(str(word) for end in ("peername", "sockname") for word in session.get_extra_info(end))
        child = await asyncio.create_subprocess_shell(
            f"exec {session.command}",
            cwd=home,
            env={**os.environ, "SSH_CONNECTION": ends},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )
        children.append(child)
        await session.redirect(stdout=child.stdout, stderr=child.stderr, send_eof=False)
        watch = asyncio.ensure_future(hung_up(session, child))
        session.exit(max(await child.wait(), 0))
        watch.cancel()

    async def listen():
        return await asyncssh.listen(
            address,
            0,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(user_key.export_public_key().decode()),
            process_factory=execute,
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(home)),
            encoding=None,
        )

    async def stop():
        server.close()
        for child in children:
            child._transport.close()  # Kills it, and closes the pipes that its own children may hold.
        await asyncio.sleep(0.05)

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    user_key.write_private_key(folder / "id")
    port = server.get_port()
    (folder / "known_hosts").write_text(f"[{address}]:{port} {host_key.export_public_key().decode()}")
    login = {"port": port, "client_keys": [str(folder / "id")], "known_hosts": str(folder / "known_hosts")}
    try:
        yield login | {"config": None, "agent_path": None}, commands
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
