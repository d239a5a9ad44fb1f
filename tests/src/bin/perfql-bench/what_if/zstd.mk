# A part of zstd. A variable named after a file, or ALL, gives it another level of optimization.
.PHONY: all
all: fse_compress.o hist.o zstd_compress_literals.o zstd_compress_sequences.o huf_compress.o zstd_compress.o \
     zstd_compress_superblock.o zstd_ldm.o zstd_preSplit.o zstdmt_compress.o
%.o:
	cd $(SOURCES) && gcc -O2 $(ALL) $($*) -c $*.c -o /dev/null
