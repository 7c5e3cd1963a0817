import json
import re

ENGINE = r'''
import ast, copy, json, os, re, shutil, subprocess, sys, tempfile
from pathlib import Path
J = json.loads(sys.argv[1])
kind, fn, olds, new = J["kind"], J.get("fn"), J["files"], J.get("new")
def need(ok, why):
    if not ok:
        print("STOP " + why); sys.exit()
def mod(p): return p[:-3].replace("/", ".").removesuffix(".__init__")
S = {str(p): p.read_bytes() for p in Path().rglob("*.py") if not any(x[0] == "." for x in p.parts)}
T = {p: ast.parse(s) for p, s in S.items()}
M = {mod(p): p for p in S}
need(all(p in S for p in olds), "a named file is missing")
OM = [mod(p) for p in olds]
target = f"{OM[0]}.{fn}"
moving = kind in ("move", "merge")
IMP = (ast.Import, ast.ImportFrom)
DEF = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
COMP = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def base(p, n):
    if not n.level: return n.module
    return ".".join(p.split("/")[:-n.level] + ([n.module] if n.module else []))
def bound(a): return a.asname or a.name.split(".")[0]
B = {}
def scan(p, n, scopes):
    n.scopes = scopes
    def bind(name, full=None): B.setdefault((scopes[-1], name), set()).add(full)
    own = lambda name: f"{mod(p)}.{name}" if len(scopes) == 1 else None
    if isinstance(n, IMP):
        for a in n.names:
            need(a.name != "*", "star import in " + p)
            bind(bound(a), f"{base(p, n)}.{a.name}" if isinstance(n, ast.ImportFrom) else a.name if a.asname else bound(a))
    elif isinstance(n, DEF): bind(n.name, own(n.name))
    elif isinstance(n, ast.arg): bind(n.arg)
    elif isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load): bind(n.id, own(n.id))
    elif isinstance(n, (ast.Global, ast.Nonlocal)): need(fn not in n.names, "rebound name in " + p)
    inner = scopes + [n] if isinstance(n, DEF + COMP + (ast.Lambda,)) else scopes
    for c in ast.iter_child_nodes(n):
        c.up = n
        scan(p, c, scopes if c in getattr(n, "decorator_list", []) else inner)
for p, t in T.items(): scan(p, t, [t])
def scope(n):
    for s in reversed(n.scopes):
        if (s, n.id) in B and (s is n.scopes[-1] or not isinstance(s, ast.ClassDef)): return s
def full(n):
    if isinstance(n, ast.Attribute):
        b = full(n.value)
        return b and f"{canon(b)}.{n.attr}"
    if isinstance(n, ast.Name) and scope(n):
        v = B[scope(n), n.id]
        need(len(v) == 1 or not any(canon(x) in OM + [target] for x in v), "ambiguous name " + n.id)
        return next(iter(v))
def canon(q):
    for _ in range(9):
        m, _, name = (q or "").rpartition(".")
        v = B.get((T.get(M.get(m)), name))
        if not v: break
        q = next(iter(v))
    return q
E = {p: [] for p in S}
L = {p: s.splitlines(True) for p, s in S.items()}
def at(p, line, col=0): return sum(map(len, L[p][:line - 1])) + col
def span(p, n): return at(p, n.lineno, n.col_offset), at(p, n.end_lineno, n.end_col_offset)
def put(p, n, text): E[p].append((*span(p, n), text))
def text(p, n): return S[p][slice(*span(p, n))].decode()
def names(t): return {n.id for n in ast.walk(t) if isinstance(n, ast.Name)}
def taken(p, name): return any(k == name and (s is T[p] or s.scopes[0] is T[p]) for s, k in B)
def append(p, n, items, more):
    end = max(span(p, x)[1] for x in items) if items else None
    close = span(p, n)[1] - 1
    tail = re.sub(rb"#.*", b"", S[p][end:close]).strip() if items else b","
    E[p].append((close, close, more if tail.endswith(b",") else ", " + more))
if fn:
    found = [n for n in T[olds[0]].body if isinstance(n, DEF[:2]) and n.name == fn]
    need(len(found) == 1, "the function is not defined once in that file")
    D = found[0]
if moving:
    need(not os.path.exists(new) and all(Path(p).parent == Path(new).parent and "__init__" not in p for p in olds), "the destination is not a new sibling file")
    NM = mod(new); leaf = NM.split(".")[-1]
def moved(q): return q == target if kind == "move" else (q or "").rpartition(".")[0] in OM
for p, t in T.items():
    nodes = list(ast.walk(t))
    refs = [n for n in nodes if isinstance(n, (ast.Name, ast.Attribute))]
    for n in nodes:
        if isinstance(n, ast.Constant) and isinstance(n.value, str) and not isinstance(n.up, ast.Expr):
            export = "__all__" in names(getattr(n.up, "up", n.up))
            if fn and n.value == fn and export:
                if canon(f"{mod(p)}.{fn}") == target:
                    need(not (kind == "move" and p in olds), "the old module has __all__")
                    if kind == "rename": put(p, n, text(p, n).replace(fn, new))
            elif kind != "param":
                need(n.value != fn and not any(n.value == m or n.value.startswith(m + ".") for m in OM), "reference in a string in " + p)
    if kind == "rename":
        before = len(E[p])
        for n in refs:
            if getattr(n, "id", getattr(n, "attr", None)) == fn and canon(full(n)) == target:
                e = span(p, n)[1]; E[p].append((e - len(fn), e, new))
        for n in nodes:
            if isinstance(n, ast.ImportFrom):
                for a in n.names:
                    if a.name == fn and canon(f"{base(p, n)}.{fn}") == target:
                        put(p, a, new + (f" as {a.asname}" if a.asname not in (None, fn) else ""))
        if p in olds:
            s = span(p, D)[0]; s += re.search(rb"def\s+", S[p][s:]).end()
            E[p].append((s, s + len(fn), new))
        need(len(E[p]) == before or not taken(p, new), "the new name is taken in " + p)
    elif kind == "param":
        rules = [r for r in J["rules"] if p.startswith(r)]
        value = J["rules"][max(rules, key=len)] if rules else None
        for n in nodes:
            if value and isinstance(n, ast.Call) and canon(full(n.func)) == target:
                need(all(k.arg for k in n.keywords) and not any(span(p, a)[1] == span(p, n)[1] for a in n.args), "unusual call in " + p)
                append(p, n, n.args + n.keywords, f"{J['name']}={value}")
        if p in olds:
            need(not D.args.kwarg and not D.args.vararg and J["name"] not in names(D) and (D, J["name"]) not in B, "the parameter does not fit")
            s = span(p, D)[0]
            m = re.search(rb"(?s)\((.*?)(,?\s*)\)\s*(->[^:]+)?:", S[p][s:])
            E[p].append((s + m.end(1), s + m.end(1), (", " if m[1] else "") + f"{J['name']}={J['default']}"))
    elif p not in olds:
        hit = [n.value for n in refs if isinstance(n, ast.Attribute) and moved(full(n))]
        if kind == "merge": hit = [n for n in refs if full(n) in OM]
        def root(n): return root(n.value) if isinstance(n, ast.Attribute) else n
        def uses(i, a):
            return [n for n in refs if full(n) in OM and root(n).id == bound(a) and scope(root(n)) is i.scopes[-1]]
        for n in hit:
            if isinstance(n, ast.Name):
                need(not taken(p, leaf), "the module's name is taken in " + p)
                put(p, n, leaf)
            else:
                e = span(p, n)[1]; E[p].append((e - len(n.attr), e, leaf))
        for n in nodes:
            if not isinstance(n, IMP): continue
            frm = isinstance(n, ast.ImportFrom)
            keep, out, go = [], [], []
            for a in n.names:
                q = f"{base(p, n)}.{a.name}" if frm else a.name
                u = uses(n, a)
                if frm and moved(q): go.append(a); continue
                if q in OM and (kind == "merge" or any(x in hit for x in u)):
                    out.append(f"from {'.' * n.level}{n.module or ''} import {leaf}" if frm else f"import {NM}" + (f" as {leaf}" if a.asname else ""))
                    if kind == "merge" or all(x in hit for x in u): continue
                keep.append(a)
            if go:
                c = copy.copy(n); c.names = go
                c.module = ".".join(n.module.split(".")[:-1] + [leaf])
                out.append(ast.unparse(c))
            if out:
                if keep:
                    c = copy.copy(n); c.names = keep; out.insert(0, ast.unparse(c))
                indent = L[p][n.lineno - 1][:n.col_offset].decode()
                put(p, n, ("; " if indent.strip() else "\n" + indent).join(dict.fromkeys(out)))
R = {}
def only(n, keep):
    c = copy.copy(n); c.names = keep
    return ast.unparse(c) if keep else ""
if kind == "move":
    p = olds[0]; head = []
    rest = set().union(*[names(n) for n in T[p].body if n is not D])
    wanted = {n.id for n in ast.walk(D) if isinstance(n, ast.Name) and scope(n) is T[p]} - {fn}
    need(fn not in rest, "the old module still uses the function")
    for n in T[p].body:
        if isinstance(n, IMP):
            future = getattr(n, "module", "") == "__future__"
            mine = [a for a in n.names if future or bound(a) in wanted]
            if mine:
                head.append(only(n, mine)); wanted -= {bound(a) for a in mine}
                keep = [a for a in n.names if future or a not in mine or bound(a) in rest]
                if keep != n.names: put(p, n, only(n, keep))
    need(not wanted, "the function needs other names of its module")
    first = min(x.lineno for x in [D] + D.decorator_list)
    while first > 1 and L[p][first - 2].startswith(b"#"): first -= 1
    s, e = at(p, first), at(p, D.end_lineno + 1)
    R[new] = ("\n".join(head) + "\n\n\n" + S[p][s:e].decode()).lstrip().encode()
    E[p].append((s, len(S[p]) - len(S[p][e:].lstrip(b"\r\n")), ""))
def render(p):
    s, last = S[p], len(S[p])
    for a, b, x in sorted(set(E[p]), reverse=True):
        need(b <= last, "overlapping edits in " + p)
        s, last = s[:a] + x.encode() + s[b:], a
    return s
if kind == "merge":
    head, seen = [], {}
    for p in olds:
        for (s, k), v in B.items():
            if s is T[p]: need(seen.setdefault(k, v) == v, "both files define " + k)
        for n in ast.walk(T[p]):
            if isinstance(n, IMP):
                frm = isinstance(n, ast.ImportFrom)
                sibling = frm and base(p, n) in OM
                need(not any((f"{base(p, n)}.{a.name}" if frm else a.name) in OM for a in n.names) and not (sibling and (n.up is not T[p] or any(a.asname for a in n.names))), "the files import each other")
                if n.up is T[p]:
                    put(p, n, "")
                    if not sibling: head.append(text(p, n))
                    elif M[base(p, n)] in olds[olds.index(p):]: J["flip"] = True
    head = sorted(dict.fromkeys(head), key=lambda x: "__future__" not in x)
    parts = ["\n".join(head)] + [render(p).decode().strip() for p in (olds[::-1] if "flip" in J else olds)]
    R[new] = ("\n\n\n".join(x for x in parts if x) + "\n").encode()
for p in S:
    if kind == "merge" and p in olds: R[p] = None
    elif E[p]: R[p] = render(p).lstrip(b"\n")
def write(to):
    for p, s in R.items():
        if s is None: Path(to, p).unlink()
        else: Path(to, p).write_bytes(s)
for p, s in R.items(): compile(s or "", p, "exec")
with tempfile.TemporaryDirectory() as d:
    shutil.copytree(".", d, dirs_exist_ok=True)
    def test(): return subprocess.run([sys.executable, "-B", "-m", "pytest", "-q"], cwd=d, capture_output=True).returncode
    was = test(); write(d)
    need(test() in (0, was), "the change would break the tests")
write(".")
print("DONE Changed " + ", ".join(sorted(R)))
'''

VERBS = {"rename": "rename|renamed|name", "move": "move|moved|relocate|extract|put", "merge": "merge|merged|combine|join|fold", "param": "parameter|argument"}
# Words that ask for nothing beyond what the engine does.
COMMON = "the a an and in of to from with its it them that this as is are be must should please also function file files module modules"
MAIN = {
    "rename": "rename renamed change name call called defined so new give",
    "move": "move moved relocate extract take put out into new imports needs need defined called named lives along",
    "merge": "merge merged combine join fold into new one single delete remove then two both old originals called named",
    "param": "give add new last final trailing parameter argument keyword without changing touching body defined",
}
UPDATE = "update fix adjust every everything all each import imports call calls callers uses use usages references package's package public exports tests including"


def within(sentence, words):
    known = (COMMON + " " + words).split()
    return all(w in known for w in re.findall(r"[\w']+", re.sub(r"`[^`]*`", " ", sentence).lower()))


def routine(s, kind):
    s = s.lower().rstrip(".")
    patterns = [r"the repo(sitory)? is (in|at) `?/workspace`?", r"(change|touch|modify) (no other code|nothing else)",
                r"(do not|don't) (change|touch|modify) (any other code|anything else)"]
    if kind == "param":
        patterns += [r"leave (all |any )?(the )?other calls (alone|unchanged|as they are)"]
    else:
        patterns += [r"(leave|keep) no alias( under the old name| behind)?", r"it (must|should) (no longer|not) be importable from the old (module|file)"]
        if "`" not in s and re.match(r"(please |also )?(update|fix|adjust) ", s) and within(s, UPDATE):
            return True
    if kind == "merge":
        patterns += [r"(delete|remove) (the two|both|the) old (files|modules)"]
    return any(re.fullmatch(p, s) for p in patterns)


def after_answer(answer, calls):
    prose = re.sub(r"`[^`]*`", " ", REQUEST).lower()
    kinds = [k for k in VERBS if any(re.search(r"\b(" + VERBS[k] + r")\b", s) and within(s, MAIN[k]) for s in prose.split("."))]
    if len(kinds) != 1:
        hand_over("not one known kind of refactoring")
    kind = kinds[0]
    left = [s for s in re.split(r"(?<=\.)\s+", REQUEST.strip()) if not routine(s, kind)]
    if not left or not within(left[0], MAIN[kind]):
        hand_over("the request does not fit: " + kind)
    spans = re.findall(r"`([^`]+)`", left[0])
    files = [x.replace("/workspace/", "") for x in spans if x.endswith(".py")]
    names = [x.replace("()", "") for x in spans if re.fullmatch(r"\w+(\(\))?", x)]
    pairs = [x for x in spans if re.fullmatch(r"\w+\s*=.+", x)]
    shape = (len(files), len(names), len(pairs))
    if len(spans) != sum(shape) or shape != {"rename": (1, 2, 0), "move": (2, 1, 0), "merge": (3, 0, 0), "param": (1, 1, 1)}[kind]:
        hand_over("the names and files do not fit this refactoring")
    job = {"kind": kind, "files": files, "fn": names[0] if names else None}
    if kind == "rename":
        job["new"] = names[1]
    elif kind == "param":
        name, default = [x.strip() for x in pairs[0].split("=", 1)]
        job.update({"name": name, "default": default, "rules": {}})
    else:
        job.update({"files": files[:-1], "new": files[-1]})
    for s in left[1:]:
        if kind != "param" or not within(s, "every each all call calls under inside pass passes tests default value explicitly"):
            hand_over("not handled: " + s)
        spans = re.findall(r"`([^`]+)`", s)
        where = [x for x in spans if x.endswith("/") and "=" not in x]
        values = [x.split("=", 1)[1] for x in spans if x.startswith(name + "=")]
        if len(where) + len(values) != len(spans):
            hand_over("not handled: " + s)
        words = re.sub(r"`[^`]*`", "", s)
        if "tests" in words:
            where.append("tests/")
        if "default" in words:
            values.append(default)
        if not where or len(values) != 1 or any(w in job["rules"] for w in where):
            hand_over("not handled: " + s)
        for w in where:
            job["rules"][w] = values[0]
    argument = json.dumps(job).replace("'", "'\\''")
    out = str(call_tool("terminal", command="python - '" + argument + "' <<'ENGINE_END'\n" + ENGINE + "\nENGINE_END"))
    if not out.startswith("DONE "):
        hand_over(out[-400:])
    return out[5:].strip()
