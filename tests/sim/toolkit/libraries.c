// What candle calls in cuBLAS and cuRAND to open and close a device. Zero is success in both.
static int handle;

#ifdef cublas
int cublasCreate_v2(void** out) { return *out = &handle, 0; }
int cublasSetStream_v2(void* blas, void* stream) { return 0; }
int cublasDestroy_v2(void* blas) { return 0; }
#endif

#ifdef curand
int curandCreateGenerator(void** out, int kind) { return *out = &handle, 0; }
int curandSetStream(void* generator, void* stream) { return 0; }
int curandSetPseudoRandomGeneratorSeed(void* generator, unsigned long long seed) { return 0; }
int curandDestroyGenerator(void* generator) { return 0; }
#endif
