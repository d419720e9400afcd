// MPICH says goodbye to its launcher in an atexit handler. Go exits without
// running those, and the launcher then kills the other ranks as after a crash.
// So, as dlclose would, we run the handlers of the MPI library and no others.
#define _GNU_SOURCE
#include <link.h>
#include <mpi.h>
#include <string.h>

extern void __cxa_finalize(void *handle);

// A library's handle is a word of its data that holds its own address.
// Any other such word matches no handler, and does no harm.
static int run_handlers(struct dl_phdr_info *library, size_t size, void *unused) {
  if (!strstr(library->dlpi_name, "/libmpi")) return 0;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
    ElfW(Addr) start = library->dlpi_addr + segment->p_vaddr;
    for (void **word = (void **)((start + 7) & ~7); (ElfW(Addr))(word + 1) <= start + segment->p_filesz; word++)
      if (*word == word) __cxa_finalize(word);
  }
  return 0;
}

int convoy_finalize(void) {
  int code = MPI_Finalize(), mpich = 0;
#ifdef MPICH_VERSION
  mpich = 1;
#endif
  if (mpich) dl_iterate_phdr(run_handlers, NULL);
  return code;
}
