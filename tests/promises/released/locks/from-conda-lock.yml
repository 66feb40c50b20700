# Locked by gpuenv for linux-64. Do not edit: run `gpuenv lock` again.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 410.48 or newer (the stack is CUDA 10.0).
# glibc: 2.17 or newer.
# Install it with `gpuenv install`, or with:
#     micromamba create --name NAME --file from-conda-lock.yml
# Other tools do not set these variables, which the stack needs:
#     export TOY_PATH="${VIRTUAL_ENV:-$CONDA_PREFIX}"/lib
# After other tools, run in the activated environment:
#     python -c 'import sys; open(sys.prefix + '"'"'/stepped'"'"', '"'"'w'"'"')'
version: 1
metadata:
  content_hash:
    linux-64: eee3ca3a3be79fc7b134506fd5f264518a1f974fda64b8d6664ea04fc2df175b
  channels:
  - url: conda-forge
    used_env_vars: []
  platforms:
  - linux-64
  sources:
  - gpuenv
  custom_metadata:
    gpuenv-version: '1'
    gpuenv-packages: '6'
    gpuenv-request: '["--cc", "7.0", "--driver", "470", "--os", "linux", "--arch", "x86_64", "--glibc", "2.31", "--from", "./toy.yml"]'
    gpuenv-project: '"d2ad950fb54b1398"'
    gpuenv-platform: '"linux-64"'
    gpuenv-python: '"3.11"'
    gpuenv-stack: '{"python": "3.11", "frameworks": [{"name": "toyflow-gpu", "version": "2.0", "kernels": "native", "evidence": "documented", "proven": true}], "cuda": {"version": "10.0", "provider": "bundled"}}'
    gpuenv-needs: '{"capabilities": ["6.0", "6.1", "7.0", "7.5"], "cuda": "10.0", "driver": "410.48", "glibc": "2.17"}'
    gpuenv-variables: '{"TOY_PATH": "$ORIGIN/../lib"}'
    gpuenv-steps: "[[\"python\", \"-c\", \"import sys; open(sys.prefix + '/stepped', 'w')\"]]"
package:
- name: toylib
  version: '1.0'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: @CONDA@/conda-forge/linux-64/toylib-1.0-0.conda
  hash:
    md5: 4e3cfbbae13eb7bbf25c13ed8e66141e
    sha256: 735127aa1f9de296beb322626923b038420e6aa5ad16c9d9b6a99d30d85cea8d
  category: main
  optional: false
- name: python
  version: 3.11.0
  manager: conda
  platform: linux-64
  dependencies: {}
  url: @CONDA@/conda-forge/linux-64/python-3.11.0-0.conda
  hash:
    md5: d3787ac0b599c4530a78e3e2dbe6f551
    sha256: b47eaa1e1db1054bdbb57dde7c3db334821ba958d51638d529e64f4e0721c93a
  category: main
  optional: false
- name: pip
  version: '20.0'
  manager: conda
  platform: linux-64
  dependencies:
    python: ''
  url: @CONDA@/conda-forge/noarch/pip-20.0-0.conda
  hash:
    md5: 9d2733809644d87998d81445152b99e9
    sha256: 6ed1af95562cdaf9ea33482947945264acf0012f484138436002e11f518b4e6b
  category: main
  optional: false
- name: helper
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: @PYPI@/packages/c3/2a/1c8aa96bb9276ba61c2b9a9d63318c28b62d8b87366bee22d70c3caba7fd/helper-1.0-py3-none-any.whl
  hash:
    sha256: 37705e5a21ba55fbb2ce676f6718bef35cf6168cbf7f7dfd6b04597a6e1f96ba
  category: main
  optional: false
- name: toybuf
  version: '2.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: @PYPI@/packages/39/46/c69fe567ae1fa247763274d5992675a27c3a921a158507bab8efc565745c/toybuf-2.0-py3-none-any.whl
  hash:
    sha256: 82de0131c594ff30f2116dee737f5e8bd86be942799a1a2dc754c3de634fcb64
  category: main
  optional: false
- name: toyflow-gpu
  version: '2.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: @PYPI@/packages/9f/c9/3fc4d1933966efe61d4c9600ad3cfb5c257c8cbfaddc5a751e2c80f94ed1/toyflow_gpu-2.0-py3-none-any.whl
  hash:
    sha256: 9c5e7f1e975ec8451275ba4589df5f2baa5df087936cb992187dc21ae5e88ea5
  category: main
  optional: false
