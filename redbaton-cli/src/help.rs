//! What `--help` and the manual pages say after the options.

pub(crate) const MAIN: &str = "\
Examples:
  export REDBATON_URL=redis://db.example.com
  redbaton init                       # on a new server; safe to repeat
  redbaton run backup -- ./backup.sh  # wait for the lock, then run
  redbaton ls                         # who holds what
  redbaton break backup               # ask, then stop its holder

Durations read as 0.3 (seconds), 500ms or 2m.

Exit status: the job's, or 1 failed or declined, 2 usage, 66 no such latch, 69 unreachable,
71 system error, 75 not acquired, 76 lost or expired, 77 denied.";

pub(crate) const RUN: &str = "\
Examples:
  redbaton run -w 5m --max-hold 1h backup -- ./backup.sh
  redbaton run --limit 4 encoders -- ffmpeg -i in.mov out.mp4
  redbaton run --once-per 1h -E 0 report -- ./report.sh
  redbaton run --format redisson account:42 -- ./adjust.sh
  redbaton run --on-loss 'docker kill etl' etl -- docker run --rm --name etl etl:1

On Linux the job is every descendant of the command, and the lock is kept until all have ended.
The job gets REDBATON_NAME, and the fencing token REDBATON_TOKEN if the format has one.

Durations read as 0.3 (seconds), 500ms or 2m.

Exit status: the job's, or 2 usage, 69 unreachable, 71 system error, 75 not acquired, 76 lost,
77 denied.";

pub(crate) const LS: &str = "\
Examples:
  redbaton ls 'account:*'
  redbaton ls --json | jq -r '.[] | select(.waiter_count > 0) | .name'";

pub(crate) const STATUS: &str = "\
Examples:
  redbaton status backup
  redbaton status --json backup | jq '.holders[0].token'
  redbaton status --format redisson account:42";

pub(crate) const TOP: &str = "\
Keys: arrows or j and k move, Enter opens a queue, Esc goes back, s changes the order, q quits.

Examples:
  redbaton top
  redbaton top --interval 5s 'job:*'";

pub(crate) const BREAK: &str = "\
The next waiter is served once the holder has stopped or its lease has ended, never before.

Examples:
  redbaton break backup
  redbaton break backup --token 1798917051123456

Exit status: 0 broken, 1 declined, 76 no such holder.";

pub(crate) const DOCTOR: &str = "\
Examples:
  redbaton doctor --url rediss://db.example.com:6380
  redbaton doctor --json | jq '.[] | select(.severity != \"ok\")'

Exit status: 1 if locking cannot work, else 0.";

pub(crate) const ACQUIRE: &str = "\
Examples:
  id=$(redbaton acquire --lifetime 30m --limit 3 staging)
  redbaton extend \"$id\" --lifetime 30m
  redbaton release \"$id\"";

pub(crate) const LATCH: &str = "\
Examples:
  redbaton latch create rollout 3 --expiry 10m
  redbaton latch count-down rollout \"$(hostname)\"
  redbaton latch wait -w 5m rollout
  redbaton latch wait --format redisson warm-up";

pub(crate) const COMPLETIONS: &str = "\
Examples:
  redbaton completions bash > ~/.local/share/bash-completion/completions/redbaton
  redbaton completions fish > ~/.config/fish/completions/redbaton.fish";

pub(crate) const MAN: &str = "\
Examples:
  redbaton man | man -l -
  redbaton man ~/.local/share/man/man1";
