const add = (parent, tag, settings = {}) => parent.appendChild(Object.assign(document.createElement(tag), settings));
const unpack = (packed) => {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
};
