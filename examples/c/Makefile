LANEFUSE ?= lanefuse

run: build/main
	build/main

build/main: main.c build/libkernels.a
	$(CC) -Wall -Ibuild main.c -Lbuild -lkernels -o $@

build/libkernels.a: kernels.fuse
	$(LANEFUSE) build kernels.fuse -o build

.PHONY: run
