#!/bin/sh
# A workspace's services. Each listens on the workspace's own loopback, which only the gateway can
# reach from outside, and only for a caller whom it has authenticated. So none asks for a password.
cd "$HOME" || exit
mkdir -p /tmp/.anser /tmp/.X11-unix .anser .ssh
has() { command -v "$1" >/dev/null || { echo "anser: there is no $1, so no $2"; return 1; }; }

if has bash "better shell" >/dev/null; then
  echo 'unset ENV; exec bash' >/tmp/.anser/rc
  ENV=/tmp/.anser/rc SHELL=$(command -v bash)
  export ENV SHELL
fi

PATH=$PATH:/usr/sbin
if has sshd SSH; then
  [ -f .anser/host_key ] || ssh-keygen -q -t ed25519 -N '' -f .anser/host_key
  chmod 600 .anser/host_key
  # Sessions get the workspace's variables, without its secrets coming to rest in the home folder.
  env | grep '^[A-Za-z_][A-Za-z0-9_]*=' >/tmp/.anser/environment
  ln -sf /tmp/.anser/environment .ssh/environment
  "$(command -v sshd)" -D -e -f /dev/null -h "$HOME/.anser/host_key" -o ListenAddress=127.0.0.1:2222 \
    -o PermitEmptyPasswords=yes -o PermitUserEnvironment=yes -o PidFile=none -o LogLevel=ERROR \
    -o PrintLastLog=no -o 'Subsystem=sftp internal-sftp' &
fi

if has Xtigervnc desktop; then
  Xtigervnc :1 -rfbport 5901 -localhost -SecurityTypes None -AlwaysShared -geometry 1600x900 >/tmp/.anser/desktop.log 2>&1 &
  (
    export DISPLAY=:1
    until [ -e /tmp/.X11-unix/X1 ]; do sleep 1; done
    for desktop in startxfce4 openbox xterm; do
      if command -v "$desktop"; then exec "$desktop"; fi
    done
  ) >/dev/null 2>&1 &
fi

if has jupyter-lab JupyterLab; then
  while :; do
    jupyter-lab --no-browser --ip=127.0.0.1 --port=8888 --ServerApp.port_retries=0 --IdentityProvider.token= \
      --ServerApp.allow_remote_access=True --ServerApp.disable_check_xsrf=True --LabApp.news_url=None \
      --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate
    sleep 5
  done &
fi

# SIGTERM reaches every process. This one stays until the others have ended.
trap 'wait; exit 0' TERM
while :; do
  sleep 3600 &
  wait $!
done
