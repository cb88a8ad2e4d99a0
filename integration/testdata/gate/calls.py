"""Makes random changing system calls, and prints each result and the final tree.

Usage: calls.py FIRST_SEED SEEDS CALLS. Each seed works in a new folder below
the current one. Nothing printed depends on where that is, or on the user.
"""
import ctypes, errno, fcntl, os, platform, random, socket, stat, struct, sys

libc = ctypes.CDLL(None, use_errno=True)
NUMBERS = {
    "x86_64": dict(
        open=2, truncate=76, rename=82, mkdir=83, rmdir=84, creat=85, link=86, unlink=87, symlink=88, chmod=90, fchmod=91,
        chown=92, fchown=93, lchown=94, utime=132, mknod=133, setxattr=188, lsetxattr=189, fsetxattr=190, removexattr=197,
        lremovexattr=198, fremovexattr=199, utimes=235, openat=257, mkdirat=258, mknodat=259, fchownat=260, futimesat=261,
        unlinkat=263, renameat=264, linkat=265, symlinkat=266, fchmodat=268, utimensat=280, renameat2=316, bind=49, ioctl=16),
    "aarch64": dict(
        setxattr=5, lsetxattr=6, fsetxattr=7, removexattr=14, lremovexattr=15, fremovexattr=16, ioctl=29, mknodat=33, mkdirat=34,
        unlinkat=35, symlinkat=36, linkat=37, renameat=38, truncate=45, fchmod=52, fchmodat=53, fchownat=54, fchown=55, openat=56,
        utimensat=88, bind=200, renameat2=276),
}[platform.machine()]
CWD, NOFOLLOW, REMOVEDIR, FOLLOW, EMPTY = -100, 0x100, 0x200, 0x400, 0x1000
UTIME_NOW, UTIME_OMIT, SET_FLAGS, NO_DUMP, EXTENTS = (1 << 30) - 1, (1 << 30) - 2, 0x40086602, 0x40, 0x80000
# Descriptors are moved to these numbers, so that paths can name them.
SLOTS = range(20, 26)

# The letters are the arguments: each is a method of Game, and "@" a folder and a path.
SHAPES = dict(
    open="pom", creat="pm", openat="@om", truncate="pl", mkdir="pm", mkdirat="@m", mknod="pn0", mknodat="@n0", symlink="tp",
    symlinkat="t@", link="pp", linkat="@@k", unlink="p", rmdir="p", unlinkat="@u", rename="pp", renameat="@@", renameat2="@@r",
    chmod="pm", fchmod="fm", fchmodat="@m", chown="pUG", lchown="pUG", fchown="fUG", fchownat="@UGa", utime="ps", utimes="pv",
    futimesat="@v", utimensat="@wa", setxattr="pxVc", lsetxattr="pxVc", fsetxattr="fxVc", removexattr="px", lremovexattr="px",
    fremovexattr="fx", bind="b", ioctl="fi")
# Only these are given /proc/self/fd/N itself: Landlock refuses changes to that link with its own errno.
FOLLOWING = ("open", "creat", "openat", "truncate", "chmod", "fchmodat", "chown", "utime", "utimes", "setxattr", "removexattr")
WEIGHTS = dict(openat=8, open=2, mkdirat=3, mkdir=2, symlinkat=2, linkat=2, renameat2=3, unlinkat=2)


class Skip(Exception):
    """The call could block, reach outside the game's folder, or meet a rule."""


class Game:
    def __init__(self, seed, top):
        self.random, self.top = random.Random(seed), top
        self.pick = self.random.choice
        self.sockets, self.last, self.follows, self.reached = [], None, False, []
        self.exchanged = False

    def rarely(self, odds=25):
        return self.random.randrange(odds) == 0

    def relative(self):
        odd = [".", "..", "", "n" * 256]
        path = "/".join(self.pick(odd) if self.rarely(14) else self.pick("abcd") for _ in range(self.pick([1, 1, 1, 1, 2, 2, 3])))
        return path.lstrip("/") + ("/" if path.strip("/") and self.rarely(12) else "")

    def path(self, folder=CWD):
        path = self.relative()
        if self.rarely(8):
            slot = self.pick(SLOTS)
            starts = [self.top, "/proc/self/cwd", f"/proc/self/fd/{slot}", f"/dev/fd/{slot}"]
            path = self.pick(starts[2:]) if self.follows and self.rarely(2) else f"{self.pick(starts)}/{path or 'a'}"
        self.last = os.path.join("/proc/self/cwd" if folder == CWD else f"/proc/self/fd/{folder}", path)
        for end in (self.last, os.path.dirname(self.last.rstrip("/")) if path else self.last):
            real = resolved(end)
            if not (real + "/").startswith(self.top + "/") and not real.startswith("/proc/"):
                raise Skip
            self.reached.append(real)
        return path.encode()

    def arguments(self, letter):
        if letter == "@":
            folder = self.f() if self.rarely(4) else CWD
            return [folder, self.path(folder)]
        made = 0 if letter == "0" else getattr(self, letter)()
        return made if isinstance(made, list) else [made]

    def p(self): return self.pick([0, 8, b"a/" * 2048]) if self.rarely(80) else self.path()
    def f(self): return self.pick([-1, 99]) if self.rarely() else self.pick(SLOTS)
    def m(self): return self.pick([0, 0o100, 0o200, 0o400, 0o500, 0o600, 0o1777]) if self.rarely(8) else self.pick([0o777, 0o755, 0o750])
    def l(self): return self.pick([0, 0, 3, 5000, -1])
    def n(self): return self.pick([0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFDIR, stat.S_IFLNK]) | self.m()
    def t(self): return (self.top + "/a" if self.rarely(10) else self.relative()).encode()
    def k(self): return self.pick([0, 0, FOLLOW, FOLLOW, 1])
    def u(self): return self.pick([0, 0, 0, REMOVEDIR, REMOVEDIR, 1])
    def r(self): return self.pick([0, 0, 1, 2, 2, 3])
    def a(self): return self.pick([0, 0, NOFOLLOW, EMPTY, 1])
    def U(self): return self.pick([-1, os.getuid()])
    def G(self): return self.pick([-1, os.getgid()])
    def x(self): return self.pick([b"user.a", b"user.a", b"user.b", b"", b"other.a", b"trusted.a"])
    def V(self): return self.pick([[b"one", 3], [b"", 0], [b"x", 1 << 17], [8, 1]])
    def c(self): return self.pick([0, 0, 1, 2, 4])
    def i(self): return [SET_FLAGS, struct.pack("l", EXTENTS | self.pick([0, NO_DUMP]))]
    def s(self): return self.pick([0, struct.pack("2q", 5, self.random.randrange(1000))])
    def v(self): return self.pick([0, struct.pack("4q", 5, 0, self.random.randrange(1000), self.pick([0, 7, 10**6]))])
    def w(self): return self.pick([0, struct.pack("4q", 5, self.pick([0, UTIME_OMIT]), 77, self.pick([9, 9, UTIME_NOW, UTIME_OMIT, -1]))])

    def o(self):
        flags = self.pick([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
        for flag, odds in ((os.O_CREAT, 2), (os.O_EXCL, 6), (os.O_TRUNC, 4), (os.O_APPEND, 6), (os.O_NOFOLLOW, 8), (os.O_DIRECTORY, 12),
                           (os.O_CLOEXEC, 2), (os.O_NONBLOCK, 8), (os.O_TMPFILE, 20), (os.O_PATH, 15), (os.O_SYNC, 30), (3, 40)):
            flags |= flag if self.rarely(odds) else 0
        return flags | (os.O_NONBLOCK if self.is_fifo() else 0)

    def is_fifo(self):
        try:
            return stat.S_ISFIFO(os.stat(self.last).st_mode)
        except (OSError, TypeError):
            return False

    def is_blind(self, name):
        """Whether the rules would have to look into a folder that its owner cannot. They refuse such a call."""
        if "rename" not in name and ("link" not in name or "unlink" in name):
            return False
        held = [resolved(f"/proc/self/fd/{slot}") for slot in SLOTS] + [resolved("/proc/self/cwd")]
        return any(any(path.startswith(folder + "/") for path in held) or
                   "rename" in name and any((folder + "/").startswith(path + "/") for path in self.reached[::2])
                   for folder in closed(self.top))

    def is_kept(self, name, args):
        """Whether the call may alter a deleted file that history holds by a link, as it does once an exchange has moved it."""
        slots = [slot for slot in SLOTS for arg in args
                 if isinstance(arg, bytes) and arg.endswith(b"/fd/%d" % slot) or arg == slot and ("f" in SHAPES[name] or b"" in args)]
        return self.exchanged and any(os.readlink(f"/proc/self/fd/{slot}").endswith(" (deleted)") for slot in slots)

    def b(self):
        self.sockets = [socket.socket(socket.AF_UNIX)]
        path = self.path()
        if not path or self.top.encode() in path:
            raise Skip
        address = struct.pack("H", socket.AF_UNIX) + path
        return [self.sockets[0].fileno(), address, len(address)]

    def play(self):
        if self.rarely(40):
            os.umask(self.pick([0, 0o22, 0o77, 0o27]))
        if self.rarely(30):
            attempt(os.chdir, self.pick([self.top, self.top, self.path()]))
        name = self.random.choices(list(NUMBERS), [WEIGHTS.get(name, 1) for name in NUMBERS])[0]
        self.follows, self.reached = name in FOLLOWING, []
        args = [arg for letter in SHAPES[name] for arg in self.arguments(letter)]
        if name == "linkat" and self.rarely(4):
            args[1], args[4] = b"/proc/self/fd/%d" % self.pick(SLOTS), FOLLOW
        if name == "creat" and self.is_fifo() or self.is_blind(name) or self.is_kept(name, args):
            raise Skip
        slot = self.pick(SLOTS)
        result = libc.syscall(NUMBERS[name], *[ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args])
        self.exchanged |= name == "renameat2" and args[4] == 2 and result == 0
        if result < 0:
            outcome = errno.errorcode[ctypes.get_errno()]
        elif name in ("open", "creat", "openat"):
            outcome = f"{slot} {fcntl.fcntl(result, fcntl.F_GETFL):o} {os.get_inheritable(result)}"
            if stat.S_ISREG(os.fstat(result).st_mode):
                outcome += f" {attempt(os.write, result, b'%d' % slot)}"
            if resolved(f"/proc/self/fd/{result}").startswith(self.top):
                os.dup2(result, slot)
            os.close(result)
        else:
            outcome = "ok"
        if "U" in SHAPES[name]:
            args = [arg for arg in args if not isinstance(arg, int) or arg not in (0, os.getuid(), os.getgid())]
        print(f"{name}{args} = {outcome}".replace(self.top, "TOP").replace("n" * 256, "LONG").replace("a/" * 2048, "DEEP"))


def closed(folder):
    if os.lstat(folder).st_mode & 0o500 != 0o500:
        return [folder]
    return [found for e in os.scandir(folder) if e.is_dir(follow_symlinks=False) for found in closed(e.path)]


def resolved(path):
    """Where a path leads, even from a folder that has been removed."""
    try:
        return os.path.realpath(path).replace(" (deleted)", "")
    except OSError:
        return "/proc/"


def attempt(call, *args, **options):
    try:
        return call(*args, **options)
    except OSError as error:
        return errno.errorcode[error.errno]


def show(top, path):
    st = os.lstat(path)
    facts = [stat.filemode(st.st_mode), st.st_nlink, st.st_mtime_ns if st.st_mtime < 1e6 else "now"]
    if stat.S_ISLNK(st.st_mode):
        facts.append(os.readlink(path))
    else:
        os.chmod(path, 0o700)
        facts += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    if stat.S_ISREG(st.st_mode):
        with open(path, "rb") as f:
            facts += [st.st_size, f.read(40)]
    print(f"{path} {facts}".replace(top, "TOP"))
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(st.st_mode) else []:
        show(top, f"{path}/{name}")


def main(first, seeds, calls):
    base = os.getcwd()
    for seed in range(first, first + seeds):
        print("seed", seed)
        top = f"{base}/{seed}"
        os.umask(0o22)
        os.makedirs(top + "/a/b")
        os.chdir(top)
        for slot in SLOTS:
            fd = os.open(["a", "a/b", "."][slot % 3], os.O_RDONLY)
            os.dup2(fd, slot)
            os.close(fd)
        game = Game(seed, top)
        for _ in range(calls):
            try:
                game.play()
            except Skip:
                pass
        show(top, top)


main(*map(int, sys.argv[1:]))
