-- Which frames are a runtime's and not the program's own. frames.is_runtime, --own-frames and the places of waits follow
-- it, so replace it to fold more or less away. A frame matches a rule if it matches each regex that is not NULL.
--
--   runtime: What the rule is for.
--   mode: A regex for frames.mode.
--   dso_path: A regex for the path of the object or script.
--   symbol: A regex for the function.
CREATE VIEW runtime_rules AS
SELECT * FROM (VALUES
  ('kernel', '^kernel$', NULL, NULL),
  ('libc', NULL, '(^|/)(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)[-.][^/]*|ld-[^/]*\.so[^/]*|\[vdso\])$', NULL),
  ('libc', NULL, NULL, '^(_start|__libc_.*|start_thread|_*clone3?)$|@plt$'),
  ('Rust and C++', NULL, NULL, '^[<&*\[(]*(mut |const |dyn )?(std|core|alloc|hashbrown|__rustc|__gnu_cxx)::|^__r(ust|dl)_'),
  ('Rust and C++', NULL, NULL, '^<[&*\[(]*(mut |const )?([A-Z]|[iuf][0-9]+|[iu]size|str|char|bool)[^0-9A-Za-z_:][^:]*as (std|core|alloc)::'),
  ('Go', NULL, NULL, '^(runtime[./]|internal/|sync[./]|syscall\.|testing\.|time\.Sleep$|type:)|^(gogo|gosave_.*|(aeshash|cmp|memeq|indexbyte|count|index)body)$'),
  ('JVM', NULL, '(^|/)(lib(jvm|java|jli|nio|net|zip|jimage|asyncProfiler)\.so|bin/java)$', NULL),
  ('JVM', NULL, NULL, '^(L?(java|javax|jdk|sun|com[./]sun)[./]|Interpreter$|call_stub$|StubRoutines|I2C/C2I|[iv]table (stub|chunks)|(Runtime|Buffer|Safepoint)(Stub|Blob))|\$\$Lambda'),
  ('V8', NULL, '(^|/)(node|nodejs|lib(node|v8|uv)\.so[.0-9]*|\[v8\])$|^node:', NULL),
  ('V8', NULL, NULL, '^(Builtins?[:_]|BytecodeHandler:|Stub:|Handler:)| node:[a-z_]'),
  ('CPython', NULL, '(^|/)((lib)?python[0-9.]*[a-z]?(\.so[.0-9]*)?|threading\.py|runpy\.py)$|/lib-dynload/|^<frozen ', NULL),
  ('CPython', NULL, NULL, '^py::.*:(<frozen .*|.*/(threading|runpy)\.py)$')
) AS rules (runtime, mode, dso_path, symbol);
