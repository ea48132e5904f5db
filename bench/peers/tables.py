"""Jobs that look values up, count them, or keep a running value.

Every peer skips the check of its indices where it can. lanefuse does not.
"""

from spec import Array, Scalar, Workload

F32 = Array("f32")
BYTES = Array("u8", 0, 256)
TORCH = ("torch", "inductor")
TRUSTED = "{}.at[{}].get(mode='promise_in_bounds', wrap_negative_indices=False)"

# The segment that `x` lies in is `k`.
SEGMENT = """
    slopes = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1])
    x = clamp(x, xp[0], xp[-1])
    k = {}
    out = fp[k] + slopes[k]*(x - xp[k])"""
RESIZE = """
    def taps(size):
        at = clamp((f32({arange}(size*8 // 5)) + 0.5)*0.625 - 0.5, 0, size - 1)
        low = i64(at)
        return low, clamp(low + 1, 0, size - 1), at - f32(low)
    (y0, y1, fy), (x0, x1, fx) = taps(im.shape[0]), taps(im.shape[1])
    left = {take}(im, x0, 1)
    wide = left + fx*({take}(im, x1, 1) - left)
    top = {take}(wide, y0, 0)
    out = top + fy[:, None]*({take}(wide, y1, 0) - top)"""
PAYOFF = "clamp(s*mean(exp({}), axis=-1, keepdims=false) - strike, 0, None)"

TABLES = [
    Workload(
        "table_u8",
        "table[pixel]",
        {"pixel": BYTES, "table": Array("u8", 0, 256, shape=(256,))},
        {"out": "u8"},
        idioms={
            "numpy": "np.take(table, pixel, out=buf, mode='wrap')",
            "jax": TRUSTED.format("table", "pixel"),
            **dict.fromkeys(TORCH, "table.index_select(0, i32(pixel))"),
        },
        numba="for i in prange(n): out[i] = table[pixel[i]]",
    ),
    Workload(
        "table_f32",
        "levels[code]",
        {"code": Array("u8", 0, 16), "levels": Array("f32", shape=(16,))},
        {"out": "f32"},
        idioms={
            "numpy": "np.take(levels, code, out=buf, mode='wrap')",
            "jax": TRUSTED.format("levels", "code"),
            **dict.fromkeys(TORCH, "levels.index_select(0, i32(code))"),
        },
        numba="for i in prange(n): out[i] = levels[code[i]]",
    ),
    Workload(
        "interp_64",
        "f32(interp(x, xp, fp))",
        {
            "x": F32,
            "xp": Array("f32", shape=(64,), ascending=True),
            "fp": Array("f32", shape=(64,)),
        },
        {"out": "f32"},
        programs={
            "numpy": "out = f32(np.interp(x, xp, fp))",
            "jax": SEGMENT.format(
                "jax.numpy.searchsorted(xp[1:-1], x, 'right', method='scan_unrolled')"
            ),
            "torch": SEGMENT.format("torch.bucketize(x, xp[1:-1], right=True)"),
            "inductor": SEGMENT.format("total(i32(x >= xp[j]) for j in range(1, 63))"),
        },
        # Counting the knots below vectorises, and so beats a binary search.
        numba="""
            slopes = np.zeros(64, np.float32)
            for j in range(63):
                slopes[j] = (fp[j + 1] - fp[j]) / (xp[j + 1] - xp[j])
            for b in prange(n // 256):
                p, q = x[256*b:256*b + 256], out[256*b:256*b + 256]
                places = np.zeros(256, np.uint32)
                for j in range(0, 63, 9):
                    for i in range(256):
                        count = places[i]
                        for m in range(9):
                            count = u32(count + u32(xp[j + m + 1] <= p[i]))
                        places[i] = count
                for i in range(256):
                    k = places[i]
                    q[i] = fp[k] + slopes[k]*(max(p[i], xp[0]) - xp[k])""",
    ),
    Workload(
        "embedding",
        "table[ids]",
        {
            "ids": Array("i64", 0, 4096, shape=lambda rows, _: (rows,)),
            "table": Array("f32", shape=(4096, 64)),
        },
        {"out": "f32"},
        cols=64,
        idioms={
            "numpy": "np.take(table, ids, axis=0, out=buf, mode='wrap')",
            "jax": TRUSTED.format("table", "ids"),
            **dict.fromkeys(TORCH, "F.embedding(ids, table)"),
        },
        numba="""
            for i in prange(ids.size):
                row, q = table[ids[i]], out[i]
                for j in range(q.size):
                    q[j] = row[j]""",
    ),
    Workload(
        "resize",
        "let h = im.shape[0]; let w = im.shape[1];"
        "let y = clamp((f32(index(shape=[h*8 // 5])) + 0.5)*0.625 - 0.5, 0, h - 1);"
        "let x = clamp((f32(index(shape=[w*8 // 5])) + 0.5)*0.625 - 0.5, 0, w - 1);"
        "let y0 = i32(y); let y1 = min(y0 + 1, h - 1);"
        "let x0 = i32(x); let x1 = min(x0 + 1, w - 1);"
        "let left = im[:, x0]; let wide = left + (x - f32(x0))*(im[:, x1] - left);"
        "let top = wide[y0]; out = top + (y - f32(y0))[:, None]*(wide[y1] - top);",
        {"im": Array("f32", 0, 1, shape=lambda h, w: (h * 5 // 8, w * 5 // 8))},
        {"out": "f32"},
        cols="square",
        programs={
            "numpy": RESIZE.format(arange="np.arange", take="np.take"),
            "jax": RESIZE.format(arange="jax.numpy.arange", take="take"),
            **dict.fromkeys(
                TORCH,
                "out = F.interpolate(im[None, None], None, 1.6, 'bilinear')[0, 0]",
            ),
        },
        numba="""
            h, w = im.shape
            x0, x1 = np.empty(cols, np.uint32), np.empty(cols, np.uint32)
            fx, wide = np.empty(cols, np.float32), np.empty((h, cols), np.float32)
            for j in range(cols):
                x = min(max((f32(j) + 0.5)*0.625 - 0.5, 0.0), f32(w - 1))
                x0[j], x1[j], fx[j] = i32(x), min(i32(x) + 1, w - 1), x - f32(i32(x))
            for i in prange(h):
                p, q = im[i], wide[i]
                for j in range(cols):
                    q[j] = p[x0[j]] + fx[j]*(p[x1[j]] - p[x0[j]])
            for i in prange(rows):
                y = min(max((f32(i) + 0.5)*0.625 - 0.5, 0.0), f32(h - 1))
                a, b, q = wide[i32(y)], wide[min(i32(y) + 1, h - 1)], out[i]
                fy = y - f32(i32(y))
                for j in range(cols):
                    q[j] = a[j] + fy*(b[j] - a[j])""",
    ),
    Workload(
        "histogram",
        "bincount(pixel, length=256)",
        {"pixel": BYTES},
        {"out": "i64"},
        output_shape=(256,),
        programs={
            "numpy": "out = np.bincount(pixel, minlength=256)",
            "jax": "out = i64(jax.numpy.zeros(256, 'int32').at[pixel].add(1))",
            "torch": "out = torch.bincount(pixel, minlength=256)",
            "inductor": "k = i64(pixel)\n"
            "out = k.new_zeros(256).scatter_add(0, k, torch.ones_like(k))",
        },
        # Four sets of counts, so that equal neighbours do not wait for one another.
        numba="""
            parts = get_num_threads()
            counts = np.zeros((parts, 4, 256), np.uint32)
            for t in prange(parts):
                p = pixel[n*t // parts:n*(t + 1) // parts]
                a, b, c, d = counts[t, 0], counts[t, 1], counts[t, 2], counts[t, 3]
                for i in range(p.size // 4):
                    a[p[4*i]] += 1
                    b[p[4*i + 1]] += 1
                    c[p[4*i + 2]] += 1
                    d[p[4*i + 3]] += 1
                for i in range(p.size // 4 * 4, p.size):
                    a[p[i]] += 1
            for k in range(256):
                out[k] = 0
                for t in range(parts):
                    for j in range(4):
                        out[k] += counts[t, j, k]""",
    ),
    Workload(
        "group_mean",
        "bincount(group, x, length=100) / bincount(group, length=100)",
        {"group": Array("i64", 0, 100), "x": Array("f64", 1, 2)},
        {"out": "f64"},
        output_shape=(100,),
        tolerance=1e-12,  # the reference adds in order too
        programs={
            "numpy": "out = np.bincount(group, x, 100) / np.bincount(group, None, 100)",
            "jax": "zeros = jax.numpy.zeros(100)\n"
            "out = zeros.at[group].add(x) / zeros.at[group].add(1)",
            **dict.fromkeys(
                TORCH,
                "zeros = x.new_zeros(100)\n"
                "counts = zeros.scatter_add(0, group, x.new_ones(1).expand_as(x))\n"
                "out = zeros.scatter_add(0, group, x) / counts",
            ),
        },
        numba="""
            parts = get_num_threads()
            totals, counts = np.zeros((parts, 100)), np.zeros((parts, 100), np.int64)
            for t in prange(parts):
                start, end = n*t // parts, n*(t + 1) // parts
                g, p, a, b = group[start:end], x[start:end], totals[t], counts[t]
                for i in range(g.size):
                    k = u64(g[i])
                    a[k] += p[i]
                    b[k] += 1
            for j in range(100):
                total, count = 0.0, 0
                for t in range(parts):
                    total, count = total + totals[t, j], count + counts[t, j]
                out[j] = total / count""",
    ),
    Workload(
        "cumsum",
        "cumsum(x)",
        {"x": F32},
        {"out": "f32"},
        tolerance=2e-3,  # most peers drift
        programs={
            "numpy": "out = np.cumsum(x, out=buf)",
            "reference": "out = np.cumsum(x)",
            "jax": "out = jax.numpy.cumsum(x)",
            **dict.fromkeys(TORCH, "out = torch.cumsum(x, 0)"),
        },
        # One addition in four waits for the total. Every size is a multiple of four.
        numba="""
            total = 0.0
            for i in range(n // 4):
                a = x[4*i]
                b = a + x[4*i + 1]
                c = b + x[4*i + 2]
                d = c + x[4*i + 3]
                out[4*i], out[4*i + 1], out[4*i + 2] = total + a, total + b, total + c
                total += d
                out[4*i + 3] = total""",
    ),
    Workload(
        "drawdown",
        "1 - price / cummax(price, axis=-1)",
        {"price": Array("f32", 50, 150)},
        {"out": "f32"},
        programs={
            "numpy": "out = 1 - price / np.maximum.accumulate(price)",
            "jax": "out = 1 - price / jax.lax.cummax(price)",
            **dict.fromkeys(TORCH, "out = 1 - price / torch.cummax(price, 0).values"),
        },
        # Positive floats order as their bits do, and the divisions alone vectorise.
        numba="""
            bits, peaks, peak = price.view(np.int32), out.view(np.int32), i32(0)
            for i in range(n):
                peak = max(peak, bits[i])
                peaks[i] = peak
            for i in prange(n):
                out[i] = 1.0 - price[i] / out[i]""",
    ),
    Workload(
        "asian_option",
        "let path = s*exp(cumsum(drift + vol*normal(seed), axis=-1));"
        "out = max(mean(path, axis=-1, keepdims=false) - strike, 0);",
        {
            "seed": Scalar("u64", 7),
            "s": Scalar("f32", 100),
            "strike": Scalar("f32", 90),
            "drift": Scalar("f32", 0.0005),
            "vol": Scalar("f32", 0.025),
        },
        {"out": "f32"},
        cols=64,
        output_shape=lambda paths, _: (paths,),
        moments=(13.40, 122.8),  # of four million paths
        programs={
            "numpy": "out = " + PAYOFF.format("np.cumsum(drift + vol*normal(seed), 1)"),
            **dict.fromkeys(
                ("jax", *TORCH),
                "out = " + PAYOFF.format("(drift + vol*normal(seed)).cumsum(1)"),
            ),
        },
        numba="""
            z = rng.standard_normal((out.size, 64), np.float32)
            for i in prange(out.size):
                level, total = 0.0, 0.0
                for j in range(64):
                    level += drift + vol*z[i, j]
                    total += exp(level)
                out[i] = max(s*total / 64.0 - strike, 0.0)""",
    ),
]
