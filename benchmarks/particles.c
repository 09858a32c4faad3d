// layout.particles as a plain C loop over the same structs: what AoS must be no slower than.
typedef struct { float x, y, z; } Vector;
typedef struct { Vector position, velocity, origin, spin; float material[4], colour[4]; } Particle;

void particles(Particle *restrict p, long n, long steps, float dt, float gravity) {
    for (long step = 0; step < steps; step++) {
        #pragma omp parallel for
        for (long i = 0; i < n; i++) {
            p[i].velocity.z += gravity * dt;
            p[i].position.x += p[i].velocity.x * dt;
            p[i].position.y += p[i].velocity.y * dt;
            p[i].position.z += p[i].velocity.z * dt;
        }
    }
}
