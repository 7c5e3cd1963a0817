import re, json

def uniq(xs):
    out = []
    for x in xs:
        if x not in out:
            out.append(x)
    return out

def sh(c):
    return str(call_tool("terminal", command=c))

def one(xs, what):
    if len(xs) != 1:
        hand_over("cannot tell " + what + ": " + str(xs))
    return xs[0]

def about(word):
    return " ".join([s for s in re.split(r"(?<=[.;!?])\s+|\n", REQUEST) if word in s])

def after_answer(answer, calls):
    kind = {"rename": "rename", "move": "move", "merge": "merge", "parameter": "param"}.get(answer)
    if not kind:
        hand_over("not a rename, move, merge or new parameter")
    text = REQUEST.replace("/workspace/", "").replace("/workspace", "")
    files = re.findall(r"\./(\S+\.py)", sh("find . -name '*.py' -not -path '*/.*'"))
    paths = []
    for p in re.findall(r"[\w/]+\.py\b", text):
        same = [x for x in files if x == p or x.endswith("/" + p)]
        paths.append(one(same, "which file") if same and p not in files else p)
    paths = uniq(paths)
    src = [p for p in paths if p in files]
    fresh = [p for p in paths if p not in files]
    text = re.sub(r"[\w/]+\.py\b", " ", text)
    pairs = uniq(re.findall(r"""(\w+) ?= ?("[^"]*"|'[^']*'|-?\w+(?:\.\d+)?)""", text))
    dirs = uniq([d.rstrip("/") for d in re.findall(r"\w+/[\w/]*", text)])
    bare = re.sub(r"\w+/[\w/]*", " ", text)
    names = uniq(re.findall(r"`(\w+)(?:\(\))?`", bare) + re.findall(r"\b\w*_\w+\b", bare))
    names = [n for n in names if n != "__all__" and not any(x.startswith(n + "/") for x in files)]
    if kind in ("rename", "merge") and fresh and len(src) < 2 and len(names) == 1:
        if ask_model(REQUEST + "\n\nWhich file should hold " + names[0] + " afterwards?", choices=fresh + src + ["none"]) in fresh:
            kind = "move"
            answer = "move"
    job = {"kind": kind, "src": src}
    if kind != "merge":
        found = re.findall(r"(\S+\.py):(?:async )?def (\w+)", sh("grep -rHoE --include='*.py' '^(async )?def (" + "|".join(names or ["_"]) + ")\\b' " + " ".join(src or ["*"])))
        hit = one(found, "which function")
        job["src"] = [one(src or [hit[0]], "which file")]
        job["f"] = hit[1]
        names = [n for n in names if n != hit[1]]
    elif len(src) < 2:
        hand_over("a merge needs two files")
    if kind == "rename":
        job["new"] = one(names, "the new name")
        names = []
    elif kind == "param":
        key = one(uniq([p[0] for p in pairs]), "the parameter")
        job["new"] = key
        values = [key + "=" + p[1] for p in pairs]
        def pick(word, question):
            part = about(word)
            options = [v for v in values if re.search(re.escape(v) + r"(?!\w)", part.replace(" = ", "="))]
            if len(options) < 2:
                return options[0] if options else None
            return ask_model(part + "\n\n" + question, choices=options)
        default = pick(job["f"], "What is the new parameter, with its default value?")
        if not default:
            hand_over("no default value")
        folders = uniq([x.rsplit("/", 1)[0] for x in files if "/" in x])
        rules = {}
        if "tests" not in dirs and re.search(r"\btests?\b", text):
            dirs.append("tests")
        for d in dirs:
            word = "test" if d == "tests" else d
            v = pick(word, "What must calls in " + d + " pass?")
            if not v or d == "tests":
                a = ask_model("Instruction: " + about(word) + "\n\nWhat does the instruction say about calls in " + d + "?", choices=["pass the default explicitly", "leave them alone"] + ([v] if v else []))
                v = None if a == "leave them alone" else v if a == v else default
            rules[one([x for x in folders if x == d or x.endswith("/" + d)], "which folder")] = v
        if any(v != default and v not in rules.values() for v in values):
            hand_over("a value belongs to no folder")
        job["default"] = default.split("=", 1)[1]
        job["rules"] = {d: v.split("=", 1)[1] if v else "" for d, v in rules.items()}
        names = [n for n in names if n != key and n not in [p[1] for p in pairs]]
        pairs = []
        dirs = []
    else:
        new = one(fresh, "the new file")
        job["new"] = new if "/" in new or "/" not in job["src"][0] else job["src"][0].rsplit("/", 1)[0] + "/" + new
        fresh = []
    rest = names + fresh + pairs + [d for d in dirs if d != "tests"]
    old = about("alias") or about("old name")
    if old and kind in ("rename", "move"):
        if ask_model("Is the old name kept or removed?\n\nNo alias is wanted. -> removed\nKeep an alias. -> kept\nDo not leave the old name. -> removed\nThe old name must still work. -> kept\n" + old + " ->", choices=["removed", "kept"]) == "kept":
            hand_over("keeping the old name is not supported")
    if rest:
        hand_over("not accounted for: " + str(rest))
    out = sh("python - <<'PYEND'\nJ=" + json.dumps(job) + "\n" + ENGINE + "\nPYEND")
    if "DONE " not in out:
        hand_over(out[-300:])
    return answer + ": changed " + out.split("DONE ")[1].strip()

ENGINE = r"""
import ast,sys,os,re,pathlib
A=ast
def need(c,m):
    if not c: print("STOP "+m); sys.exit()
S={str(p):p.read_bytes() for p in pathlib.Path(".").rglob("*.py") if not any(x[0]=="." or x=="venv" for x in p.parts)}
T={p:A.parse(s) for p,s in S.items()}
def mod(p): return re.sub(r"^src\.|\.__init__$","",p[:-3].replace("/","."))
IMP=(A.Import,A.ImportFrom); DEF=(A.FunctionDef,A.AsyncFunctionDef,A.ClassDef)
SC=DEF+(A.Lambda,A.Module,A.ListComp,A.SetComp,A.DictComp,A.GeneratorExp)
def base(p,n):
    if not n.level: return n.module
    return ".".join((mod(p).split(".")+["x"]*p.endswith("__init__.py"))[:-n.level]+([n.module] if n.module else []))
def scope(n):
    n=n.up
    while not isinstance(n,SC): n=n.up
    return n
def bound(a): return a.asname or a.name.split(".")[0]
for p,t in T.items():
    for n in A.walk(t):
        n.b={}
        for c in A.iter_child_nodes(n): c.up=n
    for n in A.walk(t):
        if isinstance(n,IMP):
            for a in n.names: scope(n).b[bound(a)]=(base(p,n)+"."+a.name if isinstance(n,A.ImportFrom) else a.name if a.asname else bound(a),a)
        elif isinstance(n,DEF): scope(n).b[n.name]=(mod(p)+"."+n.name if scope(n) is t else "?",n)
        elif isinstance(n,A.arg): scope(n).b[n.arg]=("?",n)
        elif isinstance(n,A.Name) and isinstance(n.ctx,A.Store): scope(n).b.setdefault(n.id,(mod(p)+"."+n.id if scope(n) is t else "?",n))
def look(n):
    s=n
    while not isinstance(s,A.Module):
        s=scope(s)
        if n.id in s.b: return s.b[n.id]
    return ("?",None)
def q(n): return look(n)[0] if isinstance(n,A.Name) else q(n.value)+"."+n.attr if isinstance(n,A.Attribute) else "?"
ED={p:[] for p in S}; OUT={}
def span(p,n):
    L=S[p].splitlines(True)
    return sum(map(len,L[:n.lineno-1]))+n.col_offset,sum(map(len,L[:n.end_lineno-1]))+n.end_col_offset
def put(p,n,s): ED[p].append((*span(p,n),s))
def lines(p,n):
    L=S[p].splitlines(True); i=min([n.lineno]+[d.lineno for d in getattr(n,"decorator_list",[])])-1
    return sum(map(len,L[:i])),sum(map(len,L[:n.end_lineno]))
def done(p):
    s=S[p]
    for a,b,x in sorted(ED[p],reverse=True): s=s[:a]+x.encode()+s[b:]
    return s.decode()
def append(p,b,x):
    head=S[p][:b].rstrip(); need(b"#" not in head.splitlines()[-1],"comment in an argument list")
    ED[p].append((len(head),len(head),{b"(":"",b",":" "}.get(head[-1:],", ")+x))
K=J["kind"]; src=J["src"]; f=J.get("f"); M=[mod(p) for p in src]; p0=src[0]; new=J.get("new")
for p,t in T.items():
    for n in A.walk(t):
        if isinstance(n,A.ImportFrom) and n.names[0].name=="*": need(not any(m.startswith(base(p,n)) for m in M),"star import in "+p)
        if isinstance(n,A.Constant) and isinstance(n.value,str) and K!="param": need(not any(n.value==m+"."+f if f else n.value==m or re.fullmatch(re.escape(m)+r"\.\w+",n.value) for m in M),"reference in a string in "+p)
if f:
    D=T[p0].b[f][1]; G={M[0]+"."+f}
    for _ in range(5): G|={mod(p)+"."+k for p,t in T.items() for k,v in t.b.items() if v[0] in G}
if K=="rename":
    a=S[p0].index(f.encode(),S[p0].index(b"def ",span(p0,D)[0])+4); ED[p0].append((a,a+len(f),new))
    for p,t in T.items():
        for n in A.walk(t):
            if isinstance(n,A.Name) and n.id==f and q(n) in G: put(p,n,new)
            elif isinstance(n,A.Attribute) and n.attr==f and q(n) in G: b=span(p,n)[1]; ED[p].append((b-len(f),b,new))
            elif isinstance(n,A.alias) and n.name==f and isinstance(n.up,A.ImportFrom) and base(p,n.up)+"."+f in G: put(p,n,new+(" as "+n.asname if n.asname not in (None,f) else ""))
            elif isinstance(n,A.Constant) and n.value==f and mod(p)+"."+f in G and "__all__" in A.unparse(n.up.up)[:8]: put(p,n,'"'+new+'"')
        need(not(ED[p] and new in t.b),new+" is taken in "+p)
elif K=="param":
    need(not D.args.kwarg and new not in D.b,"the parameter does not fit")
    a=span(p0,D)[0]; b=span(p0,D.returns or D.body[0])[0]
    append(p0,a+list(re.finditer(rb"\)\s*(:|->)",S[p0][a:b]))[-1].start(),new+"="+J["default"])
    for p,t in T.items():
        R=[r for r in sorted(J["rules"],key=len) if p==r or p.startswith(r+"/")]
        for n in A.walk(t):
            if R and J["rules"][R[-1]] and isinstance(n,A.Call) and q(n.func) in G: append(p,span(p,n)[1]-1,new+"="+J["rules"][R[-1]])
else:
    N=mod(new); NP,_,NL=N.rpartition("."); need(NP,"the new file is outside the package")
    gone=set(A.walk(D)) if f else set()
    for p,t in T.items():
        if not f and p in src: continue
        add=set(); hit=set()
        for n in A.walk(t):
            if isinstance(n,A.Attribute) and q(n.value) in M and (not f or n.attr==f):
                r=n
                while isinstance(r,A.Attribute): r=r.value
                a=look(r)[1]; need(isinstance(a,A.alias),"indirect use in "+p); hit.add(r)
                if r is n.value and a.asname and not f: continue
                add.add(a); need(r is not n.value or NL not in t.b and NL not in scope(r).b,NL+" is taken in "+p)
                a.short=r is n.value; put(p,n.value,NL if a.short else N)
        left=[n for n in A.walk(t) if isinstance(n,(A.Name,A.Attribute)) and q(n) in M and not(isinstance(n.up,A.Attribute) and (not f or n.up.attr==f))]
        need(f or not left,"a module is used as a value in "+p)
        seen=set()
        for n in A.walk(t):
            if not isinstance(n,IMP): continue
            fr=isinstance(n,A.ImportFrom); keep=[]; moved=[]; more=[]
            for a in n.names:
                full=base(p,n)+"."+a.name if fr else a.name
                if fr and base(p,n) in M and (not f or a.name==f): moved.append(a)
                elif full in M and (not f or add and not left):
                    if not f and a.asname: more.append(f"import {N} as {a.asname}")
                    elif not fr and not a.asname: more.append("import "+N)
                else: keep.append(a)
                if a in add: more.append(f"from {NP} import {NL}" if a.short else "import "+N)
            if moved:
                rel=fr and n.level and base(p,n).rpartition(".")[0]==NP and n.module
                more.insert(0,"from "+("."*n.level+".".join(n.module.split(".")[:-1]+[NL]) if rel else N)+" import "+", ".join(map(A.unparse,moved)))
            if not more and keep==n.names: continue
            o=[("from "+"."*n.level+(n.module or "")+" " if fr else "")+"import "+", ".join(map(A.unparse,keep))] if keep else []
            for x in more:
                if (n.up,x) not in seen: seen.add((n.up,x)); o.append(x)
            if o: put(p,n,("\n"+" "*n.col_offset).join(o))
            else: ED[p].append((*lines(p,n),""))
    def imp(p,a):
        same=os.path.dirname(p)==os.path.dirname(new); n=a.up
        return ("from "+("."*n.level+(n.module or "") if same else base(p,n))+" " if isinstance(n,A.ImportFrom) else "")+"import "+A.unparse(a)
    H=[]; B=[]; t=T[p0]
    if f:
        names=[n for n in A.walk(t) if isinstance(n,A.Name)]
        rest={n.id for n in names if n not in gone}; need(f not in rest and "__all__" not in t.b,"the old module still uses "+f)
        used={n.id for n in names if n in gone and n.id!=f and look(n)==t.b.get(n.id)}
        for n in t.body:
            if isinstance(n,IMP):
                H+=[imp(p0,a) for a in n.names if bound(a) in used or getattr(n,"module","")=="__future__"]
                if all(bound(a) in used-rest for a in n.names): ED[p0].append((*lines(p0,n),""))
        H+=[f"from {M[0]} import {k}" for k in sorted(used) if not isinstance(t.b[k][1],A.alias)]
        a,b=lines(p0,D); B=[S[p0][a:b].decode().strip()]
        while S[p0][b:b+1]==b"\n": b+=1
        ED[p0].append((a,b,"")); OUT[p0]=done(p0).strip()+"\n"
    else:
        own={}
        for p in src:
            for k,v in T[p].b.items(): need(own.setdefault(k,v[0])==v[0],k+" differs between the files")
            for n in A.walk(T[p]):
                if isinstance(n,IMP):
                    for a in n.names: need(not({a.name} if isinstance(n,A.Import) else {base(p,n),base(p,n)+"."+a.name})&set(M),"the files import each other")
                    if n.up is T[p]: H+=[imp(p,a) for a in n.names]; ED[p].append((*lines(p,n),""))
            B.append(done(p).strip()); OUT[p]=None
    OUT[new]="\n\n\n".join(x for x in ["\n".join(sorted(dict.fromkeys(H),key=lambda h:"__future__" not in h))]+B if x)+"\n"
for p in S:
    if ED[p] and p not in OUT: OUT[p]=done(p)
for p,s in OUT.items(): compile(s or "",p,"exec")
for p,s in OUT.items():
    if s is None: os.remove(p)
    else: os.makedirs(os.path.dirname(p) or ".",exist_ok=True); pathlib.Path(p).write_bytes(s.encode())
print("DONE "+", ".join(sorted(OUT)))
"""
