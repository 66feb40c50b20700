# Locked by gpuenv for win-64. Do not edit: run `gpuenv lock` again.
# GPUs: compute capability 6.0, 6.1, 7.0, 7.5.
# Driver: 411.31 or newer (the stack is CUDA 10.0).
# Install it with `gpuenv install`, or with:
#     micromamba create --name NAME --file windows-lock.yml
version: 1
metadata:
  content_hash:
    win-64: 4c00c26ddf9562080abab8ddf28a3da2a445ad78b9a601fabd1bfdd6b0be4e20
  channels:
  - url: conda-forge
    used_env_vars: []
  platforms:
  - win-64
  sources:
  - gpuenv
  custom_metadata:
    gpuenv-version: '1'
    gpuenv-packages: '4'
    gpuenv-request: '["--framework", "toyflow", "--cc", "7.0", "--driver", "470", "--os", "windows", "--arch", "x86_64"]'
    gpuenv-platform: '"win-64"'
    gpuenv-python: '"3.11"'
    gpuenv-stack: '{"python": "3.11", "frameworks": [{"name": "toyflow-gpu", "version": "2.0", "kernels": "native", "evidence": "documented", "proven": false}], "cuda": {"version": "10.0", "provider": "bundled"}}'
    gpuenv-needs: '{"capabilities": ["6.0", "6.1", "7.0", "7.5"], "cuda": "10.0", "driver": "411.31"}'
package:
- name: python
  version: 3.11.0
  manager: conda
  platform: win-64
  dependencies: {}
  url: @CONDA@/conda-forge/win-64/python-3.11.0-win.conda
  hash:
    md5: a63b571ddb0ebbbf0c73f9a2968dbf96
    sha256: d7d35b46bf15c2e3091a70701a6567f3e58500fc0e80cd3576244ae2f4fd6712
  category: main
  optional: false
- name: pip
  version: '20.0'
  manager: conda
  platform: win-64
  dependencies:
    python: ''
  url: @CONDA@/conda-forge/noarch/pip-20.0-0.conda
  hash:
    md5: 9d2733809644d87998d81445152b99e9
    sha256: 6ed1af95562cdaf9ea33482947945264acf0012f484138436002e11f518b4e6b
  category: main
  optional: false
- name: toybuf
  version: '2.0'
  manager: pip
  platform: win-64
  dependencies: {}
  url: @PYPI@/packages/39/46/c69fe567ae1fa247763274d5992675a27c3a921a158507bab8efc565745c/toybuf-2.0-py3-none-any.whl
  hash:
    sha256: 82de0131c594ff30f2116dee737f5e8bd86be942799a1a2dc754c3de634fcb64
  category: main
  optional: false
- name: toyflow-gpu
  version: '2.0'
  manager: pip
  platform: win-64
  dependencies: {}
  url: @PYPI@/packages/9f/c9/3fc4d1933966efe61d4c9600ad3cfb5c257c8cbfaddc5a751e2c80f94ed1/toyflow_gpu-2.0-py3-none-any.whl
  hash:
    sha256: 9c5e7f1e975ec8451275ba4589df5f2baa5df087936cb992187dc21ae5e88ea5
  category: main
  optional: false
